/* What an algorithm is: pure functions from (parameters, a key's record, the time, a cost).
 *
 * Amounts are in the algorithm's own unit, params.units_per_token to a cost of 1. Times are in
 * nanoseconds, below 2^63. `now` is no earlier than the record, but for a moment in a check. A
 * record may hold any bits at all; that can give a wrong answer, but no wild index.
 */
#pragma once

#include "base/atomic.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "base/ratio.h"

#define PERIOD_MIN_NS NS_PER_MS
#define PERIOD_MAX_NS (366 * NS_PER_DAY)

/* A limit as the policy file states it. */
struct limit {
    uint64_t count_micro; /* N, in millionths */
    uint64_t period_ns;   /* or a permit's hold */
    uint64_t burst_milli;
    uint64_t queue_milli;
};

/* Derived from a limit by `prepare`. These give stored states their meaning, so the derivation is
 * part of the region's format. */
struct params {
    uint64_t capacity; /* at most 2^62 */
    uint64_t units_per_token;
    uint64_t grain_milli; /* costs are rounded up to a multiple of this: 1, 10, 100 or 1000 */
    uint64_t window_ns;   /* the window, or a bucket's time to fill; below 2^63 */
    uint64_t cells;       /* words of side record for each slot */
    uint64_t salt;        /* differs between a region's tables; not set by `prepare` */
    struct divisor by_token;
    union {
        struct {
            struct ratio pace;  /* units per nanosecond */
            uint64_t undelayed; /* the backlog that passes without a delay */
        } bucket;
        struct {
            unsigned count_bits;
            uint64_t excess_digits; /* window.h: the codes for each decade of a debt */
            uint64_t tick_ns;
            struct divisor by_tick;
            uint64_t ticks_max; /* the furthest ahead that a live window's end can be */
        } window;
    };
};

/* For an algorithm that counts whole tokens; it has yet to set `cells`. */
static inline struct params whole_token_params(const struct limit *limit)
{
    return (struct params){
        .capacity = limit->count_micro / MILLION,
        .units_per_token = 1,
        .by_token = divisor_of(1),
        .grain_milli = THOUSAND,
        .window_ns = limit->period_ns,
    };
}

/* `amount` is below 2^63. */
static inline uint64_t round_down_to_tokens(const struct params *params, uint64_t amount)
{
    return divide(amount, params->by_token) * params->units_per_token;
}

/* Rounded up, and below 2^63. */
static inline uint64_t convert_units(const struct params *from, const struct params *to,
                                     uint64_t amount)
{
    uint128 scaled = (uint128)amount * to->units_per_token + (from->units_per_token - 1);
    uint128 converted = scaled / from->units_per_token;
    return converted < INT64_MAX ? (uint64_t)converted : INT64_MAX;
}

struct record {
    uint64_t state;
    shared_word *cells;
};

struct step {
    bool admitted;
    bool has_spare_token; /* only if a whole token more would fit too */
    uint64_t state;       /* with the cost charged; meaningless unless admitted */
};

struct usage {
    uint64_t used;
    uint64_t reset_after_ns;
    uint64_t less_after_ns; /* optional: until `used` falls, where it does so by whole tokens */
};

/* An admitted request, in terms that hold in any table. */
struct receipt {
    uint64_t cost;
    uint64_t at;
    uint64_t until; /* when its key would have had nothing charged any more */
    uint64_t permit;
};

/* A key in the table that it is leaving. Its record is settled, and changes no more. */
struct migration_source {
    const struct params *params;
    struct record record;
    uint64_t used; /* in the new table's unit */
};

/* The policy keys that only some algorithms take. */
enum {
    TAKES_BURST = 1,
    TAKES_QUEUE = 2,
    TAKES_ALIGN = 4,
    TAKES_HOLD = 8,     /* and then `limit` has no period */
    TAKES_CLUSTER = 16, /* cluster/script has it too */
    TAKES_LEASES = 32,
};

/* A permit is a number other than 0. */
struct permit_calls {
    /* Of a state that `step` or `charge` has just made; 0 if it gave none. */
    uint64_t (*newest)(const struct params *, struct record);

    /* Admitted if the permit is still held. */
    struct step (*release)(const struct params *, struct record, uint64_t now, uint64_t permit);
    struct step (*renew)(const struct params *, struct record, uint64_t now, uint64_t permit);

    /* The most that one refund takes back. */
    uint64_t (*refundable)(const struct params *, struct record, uint64_t now);

    /* A table keeps its cells when the limit is lowered, for as long as a key needs them. */
    void (*set_cells)(struct params *, uint64_t cells);
    bool (*needs_more_cells)(const struct params *, struct record, uint64_t now);
};

struct algorithm {
    const char *name;
    const char *align; /* tells rows of one name apart; the first is the default */
    unsigned takes;
    uint64_t count_max;
    uint64_t default_keys;
    const char *description; /* follows "N per PERIOD" in plain words */

    void (*prepare)(const struct limit *, struct params *);

    /* The state of a key with nothing charged. `ticket` differs at each insertion of a key. */
    uint64_t (*initial_state)(const struct params *, uint64_t now, uint64_t claim_id);

    /* Whether usage would give a reset_after_ns above 0. */
    bool (*is_live)(const struct params *, struct record, uint64_t now);

    /* Optional: whether a settled record may date from a moment after `now`, in such a way that an
     * admission would store something else than it would at the record's own time. */
    bool (*may_be_newer)(const struct params *, struct record, uint64_t now);

    /* A cost is above 0 and below 2^63. `charge` cannot refuse, and may leave the key in debt:
     * using more than the capacity. */
    struct step (*step)(const struct params *, struct record, uint64_t now, uint64_t cost);
    uint64_t (*charge)(const struct params *, struct record, uint64_t now, uint64_t cost);
    uint64_t (*refund)(const struct params *, struct record, uint64_t now, uint64_t cost);

    /* Takes back what still counts of one request. Unlike a refund, it frees no other's charge. */
    uint64_t (*undo)(const struct params *, struct record, uint64_t now, struct receipt);

    /* Optional: the first state of a key that comes from a table of the same algorithm. Without it,
     * what the key has used is charged now. */
    uint64_t (*inherit)(const struct params *, struct record initial_state, uint64_t now,
                        struct migration_source);

    struct usage (*usage)(const struct params *, struct record, uint64_t now);

    /* Until `cost` fits, given that it does not now and is within the capacity. */
    uint64_t (*wait)(const struct params *, struct record, uint64_t now, uint64_t cost);

    /* Optional: whether the newest charge must wait its turn, and how long. */
    bool (*is_delayed)(const struct params *, struct record, uint64_t now);
    uint64_t (*delay)(const struct params *, struct record, uint64_t now);

    /* For algorithms with cells: the writes that follow a swap. Anyone may make them, and nobody
     * may judge or replace a record until it is settled. */
    bool (*is_settled)(const struct params *, struct record);
    void (*settle)(const struct params *, struct shared_pair *slot, struct pair seen,
                   shared_word *cells, uint64_t now);

    /* A state that `inherit` made is settled by `copy` instead. */
    bool (*is_copying)(const struct params *, uint64_t state);
    void (*copy)(const struct params *, struct shared_pair *slot, struct pair seen,
                 shared_word *cells, struct migration_source);

    /* Whether calls could have made a settled record. Without cells, any state could be right. */
    bool (*is_consistent)(const struct params *, struct record, uint64_t now);

    const struct permit_calls *permits; /* NULL if it gives none */
};

/* The words of side record that a limit needs for each slot. */
static inline uint64_t cells_needed(const struct algorithm *algorithm, const struct limit *limit)
{
    struct params params;
    algorithm->prepare(limit, &params);
    return params.cells;
}
