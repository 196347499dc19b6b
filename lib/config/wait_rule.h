/* A policy's `max_wait` and `max_waiters`: how requests wait for a permit. */
#pragma once

#include "base/clock.h"
#include "config/ini.h"

#define WAIT_MAX_NS (5 * NS_PER_MINUTE)
#define WAITERS_MAX 4096

/* This struct is part of the region format. It is all zeros if requests do not wait. */
struct wait_rule {
    uint64_t max_wait_ns;
    uint64_t max_waiters;
};

bool read_wait_rule(const struct source *source, const struct entry *max_wait,
                    const struct entry *max_waiters, struct wait_rule *rule);

/* Whether the parser could have produced it. This guards against a damaged catalog. */
static inline bool wait_rule_is_valid(const struct wait_rule *rule)
{
    return rule->max_wait_ns - 1 < WAIT_MAX_NS && rule->max_waiters - 1 < WAITERS_MAX;
}
