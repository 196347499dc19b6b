/* Adds, ends and removes records. The caller holds the region's lock, so the region view stays
 * current and nobody else writes the records that an operator sets. */
#pragma once

#include "handle/region_view.h"

/* A record that is not in a table yet. */
struct draft {
    uint64_t fingerprint; /* the record's */
    uint64_t state;       /* its head's; an override takes the key's usage instead */
    struct record_data data;
};

/* The time at which records start and end. A private region may run on its callers' times. */
uint64_t records_now(const struct region_view *region_view);

/* The fingerprint of the key, for a record of this policy. */
static inline uint64_t key_of_record(const struct view *view, uint64_t fingerprint, unsigned type)
{
    return record_fingerprint(fingerprint_of(fingerprint), view->salt, type);
}

static inline bool is_automatic_ban(const struct record_data *data)
{
    return data->type == RATEMAP_RECORD_BAN && data->ban.step > 0;
}

/* How much of `max_records` a record takes. */
uint64_t record_size(const struct record_data *data);

/* Finds a record, after completing any change to it. `data` is set if it has a head. */
struct record_ref record_find_settled(const struct region_view *region_view, uint64_t fingerprint,
                                      struct record_data *data);

/* Whether the drafts fit, which have different fingerprints. If so, writing them cannot fail. */
bool records_have_room(const struct region_view *region_view, const struct draft *drafts,
                       size_t count);

/* Adds a record or replaces the old one. `moved` is NULL, or the record in the previous table that
 * it takes its state from. Returns false if there is no room. */
bool record_put(const struct region_view *region_view, struct draft draft,
                const struct record_ref *moved);

/* Ends a record now, and marks it for the syncer. */
void record_end(const struct region_view *region_view, uint64_t fingerprint);

/* Removes a record that has ended, unless it is still needed. */
void record_retire(const struct region_view *region_view, uint64_t fingerprint, uint64_t now);

/* Removes a record, whatever its state. */
void record_remove(const struct record_ref *ref, const struct record_data *data);

bool fail_records_full(const struct stored_records *stored, ratemap_error *error);
