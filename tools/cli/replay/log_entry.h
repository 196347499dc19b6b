/* A line of an access log. */
#pragma once

#include <ratemap.h>

#include "replay/line_reader.h"

#define ENTRY_HEADERS_MAX 256

struct logged_header {
    ratemap_text name, value;
    bool is_guess; /* a field of JSON that may be a header, under a name like http_user_agent */
};

/* The texts point into the line, or into `joined`. A request that the server could not read has no
 * method or target. */
struct entry {
    int64_t time_ns;
    ratemap_text peer, method, target;

    char *unread; /* what follows the request in a Combined line, until a header is asked for */
    size_t header_count;
    struct logged_header headers[ENTRY_HEADERS_MAX];
    char joined[LINE_BYTES_MAX];

    size_t stamp_length; /* of the text that gave `time_ns`; start with 0 */
    char stamp[40];
};

/* Returns NULL, or what is wrong with the line. If that is so, only a line of JSON has changed. */
const char *entry_parse(struct lines *line, struct entry *entry);

/* As `next_header` of a ratemap_http_request. */
bool entry_next_header(struct entry *entry, const char *name, size_t *cursor, ratemap_text *value);

/* For the readers of the two formats. */
const char *combined_parse(char *text, struct entry *entry);
void combined_read_headers(struct entry *entry);
const char *json_line_parse(char *text, struct entry *entry);
bool entry_read_time(struct entry *entry, ratemap_text stamp);
void entry_split_request(struct entry *entry, ratemap_text request);

#define TEXT_OF(literal) ((ratemap_text){(literal), sizeof(literal) - 1})

static inline void entry_add_header(struct entry *entry, ratemap_text name, ratemap_text value,
                                    bool is_guess)
{
    if (entry->header_count < ENTRY_HEADERS_MAX)
        entry->headers[entry->header_count++] = (struct logged_header){name, value, is_guess};
}
