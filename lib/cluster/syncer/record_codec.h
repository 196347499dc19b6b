/* A cluster record as one line of text, for script/shared_records.lua:
 *
 *   TYPE:POLICY:KEY VERSION KEPT BASE WRITERS FLAGS END EXPIRES A B C D REASON CAUSE
 *
 * KEY and REASON are in hex, and REASON starts with "x". Times are microseconds on Redis's clock,
 * or 0 for none. Redis deletes the line after KEPT. A to D depend on the type. CAUSE is the
 * TYPE:POLICY:KEY of the ban that caused a client's ban, or "-". Fields may be added at the end.
 *
 * BASE is the version that a credit was added to, and -1 for other types. WRITERS is
 * ORIGIN/VERSION/GRANTED, to which Redis appends those of a credit's earlier lines, with commas.
 */
#pragma once

#include "control/record_writer.h"

#define RECORD_LINE_BYTES 1024

struct record_codec {
    const struct region_view *region_view;
    uint64_t now;    /* on the region's clock */
    int64_t skew_ns; /* Redis's time minus the region's */
};

struct remote_record {
    struct draft draft; /* it counts as synced */
    struct span writers;
};

/* A change to a credit that Redis has accepted. */
struct credit_write {
    uint64_t version; /* 0 for none */
    uint64_t granted_milli;
};

/* Returns the end of the line, which has no newline or NUL. */
char *record_encode(const struct record_codec *codec, struct pair head,
                    const struct record_data *data, char line[RECORD_LINE_BYTES]);

/* Returns false if the line is invalid, or is for a policy that is not a cluster policy here. */
bool record_decode(const struct record_codec *codec, struct span line,
                   struct remote_record *record);

/* The latest write that this region made, or that has the version of its copy. */
struct credit_write record_own_write(const struct region_view *region_view,
                                     const struct remote_record *record, uint64_t own_version);
