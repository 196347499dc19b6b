/* Compares what the routes need with what the log has, so that the report can say what is missing
 * and what was assumed.
 */
#pragma once

#include "replay/log_entry.h"

#define USED_HEADERS_MAX 32

struct header_usage {
    char name[64];
    uint64_t lookups, found;
    uint64_t by_position;    /* the part of `found` that was HEADER_BY_POSITION */
    uint64_t by_server_name; /* the part that was HEADER_SERVER_NAME */
};

enum need_kind { NEED_METHOD, NEED_COOKIE, NEED_PARAMETER };

struct route_need {
    size_t route;
    enum need_kind kind;
    char name[128]; /* or the route's methods, separated by spaces */
};

/* Initialize to zero. */
struct coverage {
    struct header_usage headers[USED_HEADERS_MAX];
    size_t header_count;
    char client_header[64];      /* the one that trusted proxies must send, or "" */
    uint64_t unclear_preflights; /* OPTIONS requests without a header that `cors` has asked for */
    bool has_preflight;

    struct route_need *unmet; /* no line has had these yet */
    size_t unmet_count, unmet_capacity;

    bool has_method, has_target;
    uint64_t named_peers, header_peers;
    char first_named_peer[64];
    const char *peer_header;
};

void coverage_add_route(struct coverage *coverage, size_t index, const char *summary);

/* `header` is the first line that the lookup found, or NULL. */
void coverage_count_header(struct coverage *coverage, const struct log_entry *entry,
                           const char *name, const struct logged_header *header);
void coverage_set_client_header(struct coverage *coverage, const char *name);

/* `route` is the index of one of the routes that the request matched. */
void coverage_count_match(struct coverage *coverage, struct log_entry *entry, size_t route);
void coverage_count_request(struct coverage *coverage, const struct log_entry *entry);

void coverage_free(struct coverage *coverage);
