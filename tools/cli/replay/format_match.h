/* Splits a line into the fields of a format. */
#pragma once

#include "replay/log_format.h"

/* Initialize to zero. It may be reused. */
struct format_match {
    ratemap_text values[FORMAT_FIELDS_MAX]; /* still escaped */
    int64_t time_ns;                        /* the value of the field that is used for ROLE_TIME */

    /* After a failure: the furthest field that was reached, and where its value starts. */
    size_t failed_field;
    const char *failed_at;
    bool was_rejected; /* its separator was found, but its value had the wrong shape */

    struct time_cache times;
    const struct log_format *format;
    const char *line_end;
};

/* Takes time linear in the length of the line, and does not change it. The line must end with a NUL
 * and LINE_PADDING readable bytes. */
bool format_match(struct format_match *match, const struct log_format *format, ratemap_text line);

/* The value of the field that is used for the role, or empty text. */
static inline ratemap_text format_match_value(const struct format_match *match, enum log_role role)
{
    size_t index = match->format->field_of[role];

    return index ? match->values[index] : (ratemap_text){"", 0};
}
