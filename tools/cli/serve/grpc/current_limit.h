/* States a decision's limit as Envoy does: a whole number of requests in some units of time. */
#pragma once

#include <ratemap.h>

#include "messages.pb-c.h"

struct current_limit {
    uint32_t requests;
    Pb__Unit unit; /* unknown for an in-flight limit */
    uint32_t units;
};

/* The decision has a window. */
struct current_limit current_limit_of(const ratemap_decision *decision);

/* Rounds down, and stops at the largest value. */
static inline uint32_t to_uint32(double amount)
{
    return amount < UINT32_MAX ? (uint32_t)amount : UINT32_MAX;
}
