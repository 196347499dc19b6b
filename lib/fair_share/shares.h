/* Whether a key may take more permits from a pool. These are pure functions.
 *
 * A key that holds nothing needs only free permits. So does a light key that holds no more than a
 * flooding one. Any other key must also leave:
 *   - a part of the reserve, which is larger the more the key holds; and
 *   - what backlogged keys want, as far as that brings them level with the key, by weight.
 * The first is a dynamic threshold. It cannot tell keys apart if the reserve is a permit or two, so
 * the second completes max-min fairness.
 */
#pragma once

#include "region/capacity_format.h"

/* `average` has this many fractional bits. */
#define AVERAGE_HELD_BITS 12

/* A key floods if it wants this many permits more than it holds. Any other key is light. */
#define FLOOD_EXCESS 3

struct contender {
    uint64_t fingerprint;
    uint64_t weight;
    uint64_t held;
    uint64_t wanted;  /* if it is backlogged: the permits that it would like to hold */
    uint64_t average; /* of `held`, while it has been backlogged */
};

struct shares {
    uint64_t limit;
    uint64_t reserve;
    uint64_t held; /* by all keys */
    struct contender own;
    size_t rival_count;
    struct contender rivals[BACKLOG_KEYS]; /* the other backlogged keys */
};

/* Permits rarely divide evenly. The odd one goes to the key that has held less on average. */
static inline uint64_t kept_for_rival(const struct contender *own, const struct contender *rival,
                                      uint64_t cost)
{
    bool goes_first = rival->average * own->weight < own->average * rival->weight;
    uint64_t level = goes_first ? divide_up((own->held + cost) * rival->weight, own->weight)
                                : own->held * rival->weight / own->weight;

    return subtract_or_zero(min_u64(level, rival->wanted), rival->held);
}

static inline bool is_flooding(const struct contender *key)
{
    return key->wanted >= (key->average >> AVERAGE_HELD_BITS) + FLOOD_EXCESS;
}

static inline bool shares_admit(const struct shares *shares, uint64_t cost)
{
    const struct contender *own = &shares->own;
    uint64_t free = subtract_or_zero(shares->limit, shares->held), needed = cost, for_light = 0;

    if (cost > free || own->held == 0)
        return cost <= free;
    for (size_t i = 0; i < shares->rival_count; i++) {
        const struct contender *rival = &shares->rivals[i];

        if (is_flooding(rival) && !is_flooding(own) &&
            (own->held + cost - 1) * rival->weight <= rival->held * own->weight)
            return true;
        *(is_flooding(rival) ? &needed : &for_light) += kept_for_rival(own, rival, cost);
    }

    /* Light keys rarely need their permits at the same time, so they share a few. */
    needed += min_u64(for_light, shares->reserve + 1);
    return needed <= free && (free - needed) * (shares->limit - shares->reserve) >=
                                 shares->reserve * (own->held + cost);
}

/* The largest cost that is admitted. Without rivals, the threshold gives it directly. */
static inline uint64_t shares_remaining(const struct shares *shares)
{
    uint64_t free = subtract_or_zero(shares->limit, shares->held);

    if (free == 0 || shares->own.held == 0)
        return free;
    if (shares->rival_count == 0)
        return (uint32_t)subtract_or_zero(free * (shares->limit - shares->reserve),
                                          shares->reserve * shares->own.held) /
               (uint32_t)shares->limit;

    uint64_t low = 0, high = free;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;

        if (shares_admit(shares, middle))
            low = middle;
        else
            high = middle - 1;
    }
    return high;
}
