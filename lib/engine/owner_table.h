/* Records which process owns a permit, so that the permit can be freed when that process ends. */
#pragma once

#include "region/capacity_format.h"

#define OWNER_BITS             30
#define OWNER_SCAN_INTERVAL_NS (200 * NS_PER_MS)

struct owner_table {
    struct owner_area *area; /* NULL if the region has none */
    uint64_t cells;
    bool is_off; /* by the policy file, so that nothing is missing */
};

/* One call's claim on a cell. */
struct ownership {
    const struct owner_table *table;
    uint64_t owner;
    uint32_t policy;
    struct slot_ref claim; /* its slot is NULL if there is none */
};

/* An acquisition that is about to be committed by a CAS on `ref`. */
struct acquisition {
    const struct params *params;
    struct slot_ref ref;
    struct record next;
    uint64_t fingerprint;
    uint64_t now;
};

struct owned_permit {
    struct slot_ref claim;
    uint64_t owner;
    bool has_expired;
};

/* Drops any earlier claim, and claims a cell for the permit. Returns the state to commit, which is
 * unchanged if there is no cell. */
uint64_t ownership_claim(struct ownership *ownership, struct acquisition acquisition);

/* Frees a claimed cell, unless it has changed. Its slot may be NULL. */
void owner_cell_free(struct slot_ref claim);

/* Call it after the permit has been released, or renewed until `expiry_ns` by `owner`, which is 0
 * for a release. The permit keeps its owner only if that has renewed it. */
void owner_table_update(const struct owner_table *table, uint64_t permit, uint64_t owner,
                        uint64_t expiry_ns);

/* Advances `at`, which starts at 0, to the next claimed cell. Returns false at the end. */
bool owner_table_next(const struct owner_table *table, uint64_t *at, uint64_t now,
                      struct owned_permit *permit);

static inline bool owner_table_is_used(const struct owner_table *table)
{
    return table->area && shared_load(&table->area->next_scan_ns) != 0;
}

/* A time that is too far ahead is corrupt. */
static inline bool owner_scan_is_due(const struct owner_table *table, uint64_t now)
{
    return owner_table_is_used(table) &&
           shared_load(&table->area->next_scan_ns) - now - 1 >= 2 * OWNER_SCAN_INTERVAL_NS;
}

/* Returns true for one caller in each interval. */
bool owner_scan_start(const struct owner_table *table, uint64_t now);
