/* Migrates keys from a view's previous table to its own. Both return false if the view is stale. */
#pragma once

#include "engine/view.h"

/* Afterwards the key is in the new table, or has no usage. */
bool migrate_key(const struct view *view, uint64_t fingerprint);

/* Afterwards nobody needs the previous table. */
bool migrate_all(const struct view *view);

/* Each converts a settled key of `old` for `view`. The claim's state is its id. */
struct migration_source migration_source_at(const struct view *view, const struct view *old,
                                            struct slot_ref old_ref, uint64_t now);
uint64_t migrated_state(const struct view *view, struct slot_ref claim, const struct view *old,
                        struct slot_ref old_ref, uint64_t now);
