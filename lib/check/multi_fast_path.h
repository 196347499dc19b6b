/* The fast path of an all-or-nothing check, for host policies that are checked by the clock. */
#pragma once

#include "check/multi_check.h"

#define FAST_PARTS_MAX RATEMAP_ROUTE_POLICIES_MAX

struct fast_part {
    const struct view *view;
    uint64_t fingerprint;
    uint64_t cost;
    struct slot_ref ref;
    struct check_result result;
};

struct fast_check {
    size_t charged; /* how many parts, if the slow path has to finish the check */
    ratemap_decision *decisions;
    struct fast_part parts[FAST_PARTS_MAX];
    ratemap_decision own_decisions[FAST_PARTS_MAX];
};

/* Like ratemap_check_all, but it returns RATEMAP_PENDING if the slow path is needed. */
int multi_check_try_fast(struct fast_check *fast, const ratemap_request *requests, size_t count,
                         ratemap_decision *out, ratemap_decision *each);

/* Records what the fast path has charged in the prepared parts. It has then peeked at the rest. */
void multi_check_adopt(struct multi_check *multi, const struct fast_check *fast);
