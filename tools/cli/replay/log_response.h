/* Reads the response to the request that a parser has just read. Few routes need it, so it is not a
 * part of parsing every line.
 */
#pragma once

#include "replay/log_parser.h"

#define STATUS_DENIED 429
#define NO_STATUS     (-1)
#define NO_DURATION   (-1)

struct logged_response {
    int64_t duration_ns; /* or NO_DURATION */

    /* When the request began and ended, as far as the line shows. Both are whole seconds if the
     * line's time is, so that the requests of one second keep their order and do not overlap. */
    int64_t start_ns, end_ns;

    int status; /* or NO_STATUS; 0 if the client hung up first */

    const struct log_parser *parser; /* has the headers until it reads the next line; or NULL */
};

struct logged_response log_response_read(const struct log_parser *parser);

/* The value of the response's header `name`, which is in lower case, or empty text. */
ratemap_text log_response_header(const struct logged_response *response, const char *name);
