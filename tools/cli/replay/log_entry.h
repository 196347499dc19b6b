/* Parses one line of an access log, in any supported format. */
#pragma once

#include <ratemap.h>

#include "replay/line_reader.h"

#define LOG_HEADERS_MAX 256

struct logged_header {
    ratemap_text name, value;
    bool is_inferred; /* a JSON field that may be a header, such as http_user_agent */
};

/* The strings point into the line or into `joined`. A request that the server could not parse has
 * an empty method and target. */
struct log_entry {
    int64_t time_ns;
    ratemap_text peer, method, target;

    char *unread; /* the rest of a Combined line, parsed only when a header is needed */
    size_t header_count;
    struct logged_header headers[LOG_HEADERS_MAX];
    char joined[LINE_BYTES_MAX];

    size_t stamp_length; /* `stamp` caches the text parsed into `time_ns`; initialize to 0 */
    char stamp[40];
};

/* Returns NULL on success, or an error message. A failed parse modifies only a JSON line. */
const char *log_entry_parse(struct line_reader *line, struct log_entry *entry);

/* Implements the `next_header` callback of ratemap_http_request. */
bool log_entry_next_header(struct log_entry *entry, const char *name, size_t *cursor,
                           ratemap_text *value);

/* Shared with log_combined.c and log_json.c. */
const char *log_combined_parse(char *text, struct log_entry *entry);
void log_combined_read_headers(struct log_entry *entry);
const char *log_json_parse(char *text, struct log_entry *entry);
bool log_entry_read_time(struct log_entry *entry, ratemap_text stamp);
void log_entry_split_request(struct log_entry *entry, ratemap_text request);

#define TEXT_OF(literal) ((ratemap_text){(literal), sizeof(literal) - 1})

static inline void log_entry_add_header(struct log_entry *entry, ratemap_text name,
                                        ratemap_text value, bool is_inferred)
{
    if (entry->header_count < LOG_HEADERS_MAX)
        entry->headers[entry->header_count++] = (struct logged_header){name, value, is_inferred};
}
