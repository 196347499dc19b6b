/* Looking for damage in a policy's state. It writes nothing, and checks may go on meanwhile. */
#pragma once

#include "engine/view.h"

enum damage {
    DAMAGE_TIME,
    DAMAGE_SLOT,
    DAMAGE_MISPLACED,
    DAMAGE_DUPLICATE,
    DAMAGE_RECORD,
    DAMAGE_KINDS,
};

/* Counts each kind. False if the view has become stale, and the counts then mean nothing. */
bool verify_table(const struct view *view, uint64_t counts[DAMAGE_KINDS]);
