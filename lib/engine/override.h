/* A key with an override keeps its usage in the override's record. It is evaluated through a view
 * of its own, whose table is that record's head. */
#pragma once

#include "engine/view.h"

/* It points into itself, so do not copy it. */
struct key_view {
    const struct view *view; /* for this key: the policy's, or `own` */
    struct record_ref ref;   /* without a head if the key has no override */
    struct record_data data; /* without the key */
    bool is_in_force;
    struct view own, own_local;
};

/* Finds the key's override, and completes any change to it. Returns 0, RESULT_RETRY if the caller
 * must start again with the current view, or RATEMAP_ERR_DAMAGED. */
int key_view_find(struct key_view *key, const struct view *view, uint64_t fingerprint,
                  enum timing timing);

/* Makes `view` point to `own`, which a caller may then change. */
struct view *key_view_own(struct key_view *key);

/* The limit that this host enforces for an override, and the size of its side record. `policy` is
 * the one of the policy's table on this host, which has `table_cells`. */
struct limit override_local_limit(const struct policy *policy, const struct record_data *data,
                                  uint64_t hosts);
uint64_t override_cells(const struct policy *policy, uint64_t table_cells,
                        const struct record_data *data, uint64_t hosts);

static inline uint64_t bodies_for_cells(uint64_t cells)
{
    return divide_up(cells, RECORD_BODY_WORDS);
}

/* The calls below are for the holder of the region's lock. */

/* Clears the slot that a key has left in the policy's table. */
void override_clear_slot(const struct view *view, uint64_t fingerprint);

/* Moves the usage of an override that has ended back to the policy's table, and empties its head.
 * Returns false if that is not possible now. The key then stays under the policy's limit. */
bool override_export(const struct view *view, uint64_t fingerprint);
