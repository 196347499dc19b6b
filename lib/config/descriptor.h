/* The [descriptor NAME] section, which limits requests to Envoy's rate limit service.
 *
 * It is a route that matches a descriptor instead of an HTTP request. So it is stored, changed and
 * counted as routes are, but its names are separate from theirs.
 */
#pragma once

#include "config/route.h"

#define DESCRIPTOR_ENTRIES_MAX 16

/* Envoy's name for the entry that holds the client's address. */
#define CLIENT_ENTRY "remote_address"

struct entry_pattern {
    struct span name;
    struct span value; /* empty for any value */
};

/* The spans point into the text that it was read from. */
struct descriptor_pattern {
    struct span domain;
    size_t count;
    struct entry_pattern entries[DESCRIPTOR_ENTRIES_MAX];
};

/* As route_read and route_print. */
bool descriptor_read(struct ini *ini, unsigned line, struct route *route);
void descriptor_print(struct string_builder *out, const void *value);

bool descriptor_pattern_matches(const struct descriptor_pattern *pattern, struct span domain,
                                const ratemap_descriptor *descriptor);

/* Whether `pattern` matches every descriptor that `other` matches. */
bool descriptor_pattern_covers(const struct descriptor_pattern *pattern,
                               const struct descriptor_pattern *other);
