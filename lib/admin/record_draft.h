/* Validates a caller's ratemap_record, and turns it into a record's data. */
#pragma once

#include "config/networks.h"
#include "control/record_writer.h"
#include "handle/map.h"

/* Checks the arguments of a public call, apart from the record's key and values. */
bool record_check_arguments(const ratemap *map, const ratemap_record *record, ratemap_error *error);

/* What all the drafts of one call have in common. */
struct draft_context {
    const ratemap *map;
    const struct region_view *region_view;
    const struct view *view; /* NULL for a network */
    const ratemap_record *record;
    uint64_t now;
};

/* Checks the values that do not depend on the key. */
bool draft_context_init(struct draft_context *context, const ratemap *map,
                        const struct region_view *region_view, const ratemap_record *record,
                        ratemap_error *error);

/* `limit` is an override's, or "unlimited". Errors are reported at the key's line. */
bool draft_make(const struct draft_context *context, const struct source *source, struct entry key,
                struct span limit, struct draft *draft);
