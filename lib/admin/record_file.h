/* Reads a file of records: a blocklist, or lines of "KEY LIMIT". */
#pragma once

#include "admin/record_draft.h"

struct drafts {
    struct draft *list;
    size_t count;
};

extern const struct source_kind record_source;

/* Makes one draft for each key, from its last line. The caller frees `list`, even after a failure.
 * `capacity` is the table's, so that a file that cannot fit is refused early. */
bool record_file_read(const struct draft_context *context, const struct source *source,
                      const struct stored_records *capacity, struct drafts *drafts);
