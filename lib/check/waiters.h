/* Lets a denied request wait for a permit, for at most `max_wait`, by polling. */
#pragma once

#include "engine/view.h"

/* Zero it before use. All of a request's waits share one deadline. */
struct waiter {
    uint64_t started_ns; /* 0 until it first waits */
    uint64_t pause_ns;   /* until the next attempt; 0 unless it has a cell */
    uint64_t index;
    struct pair cell;
};

static inline bool waiter_is_waiting(const struct waiter *waiter)
{
    return waiter->pause_ns > 0;
}

/* `result` is a finished decision. Returns it, or PENDING instead of a denial while the request may
 * wait. */
struct check_result waiter_apply(const struct view *view, const struct call *call,
                                 struct check_result result, ratemap_decision *out);

void waiter_sleep(const struct waiter *waiter);

/* Frees its cell, if it has one. */
void waiter_leave(struct waiter *waiter, ratemap_policy *policy);

uint64_t waiters_count(const struct view *view, uint64_t now);
