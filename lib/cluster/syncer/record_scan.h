/* Looks through the record table for cluster records, a part at a time. It reads the bodies in
 * order, which is many times faster than following the index. */
#pragma once

#include "records/table.h"

struct record_scan {
    bool is_running; /* false once it has reached the end */
    uint64_t at;
};

#define RECORD_SCAN_START ((struct record_scan){true, 0})

/* Marks the cluster records in the next part, so that they are sent unless Redis has them. */
void record_scan_mark_unsynced(struct record_scan *scan, const struct record_table *table,
                               uint64_t now);

/* Finds the next record whose last change Redis does not have. Returns false at the end of a part.
 */
bool record_scan_find_unsynced(struct record_scan *scan, const struct record_table *table,
                               struct record_ref *ref, struct record_data *data);
