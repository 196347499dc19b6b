/* The format of the parts that share out capacity: a fair-share area, a policy's waiters, and the
 * owner table. Each belongs to an extension, and stays in place when a limit changes. */
#pragma once

#include "algorithm/moving_average.h"
#include "region/format.h"

#define BACKLOG_KEYS 32
#define KEY_NAMES    1024

/* One entry more than the permits, as in algorithm/concurrency.h. */
#define POOL_ENTRIES (FAIR_PERMITS_MAX + 1)

struct key_name {
    shared_word length;
    shared_word words[RATEMAP_DENIED_KEY_BYTES / sizeof(uint64_t)];
    uint64_t reserved;
};

struct fair_share_area {
    /* Changed by CAS. For a rate, see fair_share/rate.c. In flight, see fair_share/pool.h. */
    struct shared_pair total;
    uint64_t reserved_1[14];

    struct shared_pair backlog[BACKLOG_KEYS]; /* by denied checks; see fair_share/backlog.c */
    uint64_t reserved_2[432];

    /* Written by checks. See fair_share/key_names.h. */
    shared_word name_writers[KEY_NAMES];
    struct key_name names[KEY_NAMES];

    /* Only a fair share in flight has these. See fair_share/pool.h. */
    struct shared_pair permits[POOL_ENTRIES];
    struct shared_pair permit_keys[POOL_ENTRIES];
};

static inline uint64_t fair_share_area_bytes(const struct algorithm *algorithm)
{
    return algorithm->takes & TAKES_HOLD ? sizeof(struct fair_share_area)
                                         : offsetof(struct fair_share_area, permits);
}

/* The waiters are `max_waiters` pairs, changed by CAS. See check/waiters.c. */
static inline uint64_t waiters_bytes(const struct wait_rule *rule)
{
    return rule->max_waiters * sizeof(struct shared_pair);
}

/* See engine/owner_table.c. */
struct owner_cell {
    struct shared_pair claim; /* the permit's number, and its owner and expiry; changed by CAS */
    shared_word fingerprint;  /* this and the next are written by the owner, after its claim */
    shared_word policy;
};

struct owner_area {
    shared_word next_scan_ns; /* 0 until the first claim; then changed by CAS */
    uint64_t reserved[15];
    struct owner_cell cells[];
};

/* The table is at most half full. */
static inline uint64_t owner_cells_for(uint64_t permits)
{
    return 2 * permits;
}

static inline uint64_t owner_area_bytes(uint64_t permits)
{
    return permits
               ? sizeof(struct owner_area) + owner_cells_for(permits) * sizeof(struct owner_cell)
               : 0;
}

/* An owner locks the byte of the file at this offset plus its number. */
#define OWNER_LOCKS_OFFSET (INT64_C(1) << 48)

ASSERT_SIZE(key_name, 128);
ASSERT_OFFSET(fair_share_area, backlog, 128);
ASSERT_OFFSET(fair_share_area, name_writers, 4096);
ASSERT_OFFSET(fair_share_area, names, 12288);
ASSERT_OFFSET(fair_share_area, permits, 143360);
ASSERT_OFFSET(fair_share_area, permit_keys, 208912);

ASSERT_SIZE(owner_cell, 32);
ASSERT_OFFSET(owner_area, cells, 128);
