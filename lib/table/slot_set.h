/* A set of the slots in a group. */
#pragma once

#include "table/table.h"

/* One bit for each slot. */
typedef unsigned slot_set;

#define WHOLE_GROUP ((1U << GROUP_SLOTS) - 1)

static inline unsigned first_slot(slot_set slots)
{
    return (unsigned)__builtin_ctz(slots);
}

static inline slot_set without_first(slot_set slots)
{
    return slots & (slots - 1);
}
