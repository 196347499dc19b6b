/* A route, and the [route NAME] section that defines it.
 *
 * A region stores a route as text in a normal form, and each process parses that text with the
 * policy file's parser. So there is one definition of a valid route, and a change of spacing or
 * letter case is not a reconfiguration.
 */
#pragma once

#include "config/networks.h"
#include "config/pattern.h"

#define ROUTES_MAX    1024
#define KEY_PARTS_MAX 8

enum part_kind { PART_IP, PART_PATH, PART_ALL, PART_HEADER, PART_COOKIE, PART_QUERY };

extern const char *const part_names[];

struct key_part {
    enum part_kind kind;
    char name[RATEMAP_NAME_MAX + 1]; /* lower case for a header */
};

/* "POLICY by PART+PART" */
struct route_limit {
    char policy[RATEMAP_NAME_MAX + 1];
    size_t part_count;
    struct key_part parts[KEY_PARTS_MAX];
};

struct condition {
    struct key_part header; /* its name is empty if there is no condition */
    char value[256];
};

struct route {
    struct pattern pattern;
    struct condition when;
    struct networks exempt;
    struct route_limit *limits;
    size_t limit_count;
    uint64_t cost_milli;
    unsigned line, apply_line;
};

/* `text` holds the route's entries in their normal form, one per line. */
struct named_route {
    char name[RATEMAP_NAME_MAX + 1];
    char *text;
};

/* Parses the section whose header is on `line`. Call route_free afterwards, even on failure. */
bool route_read(struct ini *ini, unsigned line, struct route *route);
void route_free(struct route *route);

/* Cookie, and Authorization with any prefix. */
bool header_is_credential(struct span name);

/* Whether the key is made from a cookie, or from a header with credentials. */
bool route_limit_has_credential(const struct route_limit *limit);

/* Prints a `struct route` in its normal form, which is part of the region format. */
void route_print(FILE *out, const void *value);
