/* Migrates keys from a view's previous table to its own. Both return false if the view is stale. */
#pragma once

#include "engine/view.h"

/* Afterwards the key is in the new table, or has no usage. */
bool migrate_key(const struct view *view, uint64_t fingerprint);

/* Afterwards nobody needs the previous table. */
bool migrate_all(const struct view *view);
