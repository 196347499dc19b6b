/* Adds an automatic ban, without a lock. */
#pragma once

#include "records/table.h"

/* Stores a ban in the current table, with this state in its head. `old` is what the table has for
 * the fingerprint. If there is no room, the ban that ends first among a sample is evicted. */
enum link_result auto_ban_put(const struct record_table *table, struct pair head,
                              const struct record_data *data, const struct record_ref *old,
                              uint64_t now);
