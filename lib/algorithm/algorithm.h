/* The interface of a rate limiting algorithm: pure functions of its parameters, a key's record, the
 * time and a cost.
 *
 * Amounts are in the algorithm's own unit; a cost of 1 is params.units_per_token. Times are
 * nanoseconds below 2^63. `now` is never earlier than the record, except slightly after an unfenced
 * clock read. A corrupt record may give a wrong answer, but never an index out of bounds.
 */
#pragma once

#include "base/atomic.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "base/ratio.h"

#define PERIOD_MIN_NS NS_PER_MS
#define PERIOD_MAX_NS (366 * NS_PER_DAY)

/* A limit as written in the policy file. */
struct limit {
    uint64_t count_micro; /* the N of "N/period", in millionths */
    uint64_t period_ns;   /* for an in-flight limit, the `hold` */
    uint64_t burst_milli;
    uint64_t queue_milli;
};

/* Derived from a limit by `prepare`. Stored states are decoded with these values, so the derivation
 * is part of the region's format. */
struct params {
    uint64_t capacity; /* at most 2^62 */
    uint64_t units_per_token;
    uint64_t grain_milli; /* costs are rounded up to a multiple of this: 1, 10, 100 or 1000 */
    uint64_t window_ns;   /* the window, or a bucket's time to fill; below 2^63 */
    uint64_t cells;       /* size of a slot's side record, in words */
    uint64_t salt;        /* unique to each table of a region; not set by `prepare` */
    struct divisor by_token;
    union {
        struct {
            struct ratio rate;  /* refill rate, in units per nanosecond */
            uint64_t debt_max;  /* a larger debt has wrapped, and means a full bucket */
            uint64_t undelayed; /* the backlog that is admitted without a delay */
        } bucket;
        struct {
            unsigned count_bits;
            uint64_t excess_digits; /* debt codes for each power of ten; see window.h */
            uint64_t tick_ns;
            struct divisor by_tick;
            uint64_t ticks_max;              /* the latest that a live window can end, from now */
            struct calendar_cache *calendar; /* or NULL; not set by `prepare` */
        } window;
    };
};

/* For an algorithm that counts whole tokens. The caller sets `cells`. */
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

/* Converts an amount between units. The result is rounded up, and capped below 2^63. */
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
    const struct permit_summary *summary; /* optional: it saves a scan of the cells */
};

struct step {
    bool admitted;
    bool has_spare_token; /* if set, one more whole token would fit too */
    uint64_t state;       /* the state after the charge; valid only if admitted */
    uint64_t used;        /* the usage in that state; needed only with `usage_of` */
};

struct usage {
    uint64_t used;
    uint64_t reset_after_ns;
    uint64_t less_after_ns; /* optional: time until `used` next drops by a whole token */
};

/* `count` consecutive states, modulo 2^64. */
struct state_range {
    uint64_t first;
    uint64_t count;
};

/* Identifies an admitted request, so that it can be undone even after its key has migrated. */
struct receipt {
    uint64_t cost;
    uint64_t at;
    uint64_t until; /* when the key's usage would have returned to zero */
    uint64_t permit;
};

/* A migrating key in its old table. Its record is settled and frozen. */
struct migration_source {
    const struct params *params;
    struct record record;
    uint64_t used; /* in the new table's unit */
};

/* Flags for the policy keys that an algorithm accepts. */
enum {
    TAKES_BURST = 1,
    TAKES_QUEUE = 2,
    TAKES_ALIGN = 4,
    TAKES_HOLD = 8,     /* `limit` then has no period */
    TAKES_CLUSTER = 16, /* cluster/script implements the algorithm too */
    TAKES_LEASES = 32,
    TAKES_RESERVE = 64, /* `limit` is a total for all keys, which lib/fair_share enforces */
};

/* Operations on permits. A permit is a non-zero number. */
struct permit_calls {
    /* Returns the permit that `step` or `charge` has just issued in this state, or 0. */
    uint64_t (*newest)(const struct params *, struct record);

    /* The step is admitted if the permit is still held. */
    struct step (*release)(const struct params *, struct record, uint64_t now, uint64_t permit);
    struct step (*renew)(const struct params *, struct record, uint64_t now, uint64_t permit);

    /* Returns the largest amount that one refund step can take back. */
    uint64_t (*refundable)(const struct params *, struct record, uint64_t now);

    /* After the limit is lowered, a table keeps its larger side records until no key needs them. */
    bool (*needs_more_cells)(const struct params *, struct record, uint64_t now);
};

struct counter_update;

struct algorithm {
    const char *name;
    const char *align; /* distinguishes variants of one name; the first is the default */
    unsigned takes;
    bool is_aligned; /* usage ends at a multiple of the window's length since 1970 */
    uint64_t count_max;
    uint64_t default_keys;
    const char *description; /* text that follows "N per PERIOD" in a summary */

    void (*prepare)(const struct limit *, struct params *);

    /* Returns the state of an unused key. `claim_id` is unique to each insertion. */
    uint64_t (*initial_state)(const struct params *, uint64_t now, uint64_t claim_id);

    /* Whether the key still has any usage, that is, a reset_after_ns above 0. */
    bool (*is_live)(const struct params *, struct record, uint64_t now);

    /* Optional: all the live states, if they are consecutive and in order of usage. A new key then
     * chooses its slot without evaluating each of the others. */
    struct state_range (*live_states)(const struct params *, uint64_t now);

    /* Optional: whether a settled record may be slightly newer than `now`, so that an admission at
     * `now` would store a different state than at the record's own time. */
    bool (*may_be_newer)(const struct params *, struct record, uint64_t now);

    /* Optional: whether the key outranks every key for which this is false, whatever its usage. */
    bool (*is_evicted_last)(struct record);

    /* `cost` is above 0 and below 2^63. `charge` never denies, and may leave the key in debt, which
     * is usage above the capacity. */
    struct step (*step)(const struct params *, struct record, uint64_t now, uint64_t cost);
    uint64_t (*charge)(const struct params *, struct record, uint64_t now, uint64_t cost);
    uint64_t (*refund)(const struct params *, struct record, uint64_t now, uint64_t cost);

    /* Only a plain counter has this. */
    struct step (*update)(struct record, uint64_t now, struct counter_update *);

    /* Takes back what remains of one request's charge. Unlike a refund, it never frees the charge
     * of another request. */
    uint64_t (*undo)(const struct params *, struct record, uint64_t now, struct receipt);

    /* Optional: the first state of a key that migrates from a table of the same algorithm. Without
     * it, the key's usage is charged anew at `now`. */
    uint64_t (*inherit)(const struct params *, struct record initial_state, uint64_t now,
                        struct migration_source);

    struct usage (*usage)(const struct params *, struct record, uint64_t now);

    /* Optional: the same from a step's `used`, which saves a decision from decoding the state. */
    struct usage (*usage_of)(const struct params *, uint64_t used, uint64_t now);

    /* Returns the time until `cost` fits. It must not fit now, and must be within the capacity. */
    uint64_t (*wait)(const struct params *, struct record, uint64_t now, uint64_t cost);

    /* Optional: the length of the current window if that varies, or else 0. */
    uint64_t (*window_length)(const struct params *, uint64_t now);

    /* Optional: whether the newest request must be delayed, and for how long. */
    bool (*is_delayed)(const struct params *, struct record, uint64_t now);
    uint64_t (*delay)(const struct params *, struct record, uint64_t now);

    /* For algorithms with a side record. To settle a record is to complete the writes that follow a
     * CAS. Any process may help with them. A record must be settled before it is evaluated or
     * replaced. */
    bool (*is_settled)(const struct params *, struct record);
    void (*settle)(const struct params *, struct shared_pair *slot, struct pair seen,
                   shared_word *cells, uint64_t now);

    /* Gives the side record more cells than `prepare` asks for. */
    void (*set_cells)(struct params *, uint64_t cells);

    /* A state from `inherit` is settled by `copy` instead. */
    bool (*is_copying)(const struct params *, uint64_t state);
    void (*copy)(const struct params *, struct shared_pair *slot, struct pair seen,
                 shared_word *cells, struct migration_source);

    /* Whether a settled record could have come from valid calls. Without a side record, any state
     * could. */
    bool (*is_consistent)(const struct params *, struct record, uint64_t now);

    const struct permit_calls *permits; /* NULL unless each key has a permit array */
};

/* Returns the size of a slot's side record, in words. */
static inline uint64_t cells_needed(const struct algorithm *algorithm, const struct limit *limit)
{
    struct params params;
    algorithm->prepare(limit, &params);
    return params.cells;
}
