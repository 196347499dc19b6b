/* One request of an access log, in the same form for every format. */
#pragma once

#include <ratemap.h>

#include "replay/line_reader.h"
#include "replay/timestamp.h"

#define LOG_HEADERS_MAX 256

#define INVALID_TIME                                                                               \
    "invalid time; expected a date from 1970 on, like 10/Oct/2025:13:55:36 -0700 or "              \
    "2025-10-10T13:55:36Z, or Unix time"
#define NOT_HTTP "not an HTTP request: the proxy logged a TCP connection"

/* What a field of a log means. */
enum log_role {
    ROLE_NONE,

    ROLE_REQUEST, /* the request line */
    ROLE_METHOD,
    ROLE_TARGET, /* with the query */
    ROLE_PATH,
    ROLE_QUERY,

    ROLE_PEER,
    ROLE_TIME,

    /* Only in text. */
    ROLE_YEAR,
    ROLE_MONTH,
    ROLE_DAY,
    ROLE_HOUR,
    ROLE_MINUTE,
    ROLE_SECOND,
    ROLE_FRACTION,
    ROLE_ZONE,
    ROLE_HEADER,
    ROLE_COOKIE,
    ROLE_PARAMETER,
    ROLE_COMBINED_HEADERS, /* see `unread` */

    /* A line can be read without these. */
    ROLE_SERVER_NAME,
    ROLE_STATUS,
    ROLE_DURATION,
    ROLE_DURATION_PART, /* all such fields are added up */
    ROLE_RESPONSE_HEADER,

    ROLE_COUNT,
};

enum header_kind {
    HEADER_LINE,        /* one of a header's lines */
    HEADER_FIELD,       /* a field such as http_user_agent; several for one header are aliases */
    HEADER_BY_POSITION, /* a quoted field of a Combined line, which may be something else */
    HEADER_SERVER_NAME, /* the virtual host's own name, which stands in for a missing Host */
    HEADER_OF_RESPONSE  /* one of a response header's lines */
};

struct logged_header {
    ratemap_text name, value;
    enum header_kind kind;
};

/* The strings point into the line or into `joined`. A request that the server could not parse has
 * an empty method and target. */
struct log_entry {
    int64_t time_ns;
    ratemap_text peer, method, target;
    bool has_named_peer;     /* `peer` is not an address */
    const char *peer_header; /* the header that gave `peer`, if the line has no field for it */

    /* Only in JSON: the field that gave the time, and its value. */
    const char *time_field;
    ratemap_text time_text;

    char *unread; /* the rest of a Combined line, parsed only when a header is needed */
    size_t header_count, joined_length;
    struct logged_header headers[LOG_HEADERS_MAX];
    char joined[2 * LINE_BYTES_MAX];
};

/* Finds the next line of a header, as ratemap_next_header does. Returns NULL if there is none. */
const struct logged_header *log_entry_next_header(struct log_entry *entry, const char *name,
                                                  size_t *cursor);

/* Whether the target has the form "http://host/a". */
bool log_entry_target_has_host(const struct log_entry *entry);

/* The rest is for the parsers. */

/* The value of a JSON line's field that has no role, or empty text. */
ratemap_text log_entry_field(const struct log_entry *entry, const char *name);

/* `name` is in lower case, and a "?" in it matches "-" and "_". The name of a field may have "_"
 * for a header's "-". */
bool is_header_name(ratemap_text logged, const char *name, bool is_field);

static inline void log_entry_clear(struct log_entry *entry)
{
    entry->has_named_peer = false;
    entry->peer_header = entry->time_field = entry->unread = NULL;
    entry->header_count = entry->joined_length = 0;
}

/* `values` has the roles from ROLE_REQUEST to ROLE_QUERY. A missing one is empty. */
void log_entry_set_request(struct log_entry *entry, const ratemap_text *values);

static inline void log_entry_add_header(struct log_entry *entry, ratemap_text name,
                                        ratemap_text value, enum header_kind kind)
{
    if (entry->header_count < LOG_HEADERS_MAX)
        entry->headers[entry->header_count++] = (struct logged_header){name, value, kind};
}

void log_entry_add_cookie(struct log_entry *entry, ratemap_text name, ratemap_text value);
void log_entry_add_parameter(struct log_entry *entry, ratemap_text name, ratemap_text value);

/* The last item of a list such as X-Forwarded-For. */
ratemap_text last_hop(ratemap_text list);

/* Uses the last address in a header such as X-Forwarded-For, or returns false. */
bool log_entry_take_peer_from_header(struct log_entry *entry);
bool is_address_header(ratemap_text name);

/* Whether the text looks like an IP address, with or without a port, or like a Unix socket. The
 * library parses the address later. */
bool is_address(ratemap_text text);
