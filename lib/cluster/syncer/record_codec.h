/* A cluster record as one line of text, for script/shared_records.lua:
 *
 *   TYPE:POLICY:KEY VERSION KEPT BASE ORIGIN FLAGS END EXPIRES A B C D REASON
 *
 * KEY and REASON are in hex, and REASON starts with "x". Times are microseconds on Redis's clock,
 * or 0 for none. Redis deletes the line after KEPT. BASE is the version that a credit was added to,
 * and -1 for other types. A to D depend on the type. Fields may be added at the end.
 */
#pragma once

#include "control/record_writer.h"

#define RECORD_LINE_BYTES 1024

struct record_codec {
    const struct region_view *region_view;
    uint64_t now;    /* on the region's clock */
    int64_t skew_ns; /* Redis's time minus the region's */
};

/* Identifies the region that wrote a line. */
uint64_t record_origin(const struct region_view *region_view);

/* Returns the end of the line, which has no newline or NUL. */
char *record_encode(const struct record_codec *codec, struct pair head,
                    const struct record_data *data, char line[RECORD_LINE_BYTES]);

/* Returns false if the line is invalid, or is for a policy that is not a cluster policy here. The
 * draft counts as synced. */
bool record_decode(const struct record_codec *codec, struct span line, struct draft *draft,
                   uint64_t *origin);
