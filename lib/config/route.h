/* A route, and the [route NAME] section that defines it.
 *
 * A region stores a route as text in a normal form, and each process parses that text with the
 * policy file's parser. So there is one definition of a valid route, and a change of spacing or
 * letter case is not a reconfiguration.
 */
#pragma once

#include "config/glob.h"
#include "config/key_part.h"
#include "config/networks.h"
#include "config/pattern.h"
#include "config/settlement.h"

#define ROUTES_MAX    1024
#define KEY_PARTS_MAX 8

/* All routes and `trusted_proxies` together, in their normal form. That is longer than in the
 * policy file, because it has escapes, spaces and the contents of list files. */
#define ROUTE_TEXT_BYTES_MAX ((size_t)8 * 1024 * 1024)

enum { BODY_FORM = 1, BODY_JSON = 2 };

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
    bool has_conditions; /* `when`, `from`, `host` or `user_agent` */
    bool has_from;       /* an empty list matches nobody */
    bool continues;
    bool has_path_key;  /* `path` or `param:` */
    uint8_t body_types; /* those that its keys read */
    struct route_limit *limits;
    size_t limit_count;
    uint64_t cost_milli;
    uint64_t weight;
    struct networks exempt, from;
    struct globs hosts, user_agents;
    struct condition when;
    struct settlement settlement;
    unsigned line, apply_line;
    struct descriptor_pattern *descriptor; /* for a [descriptor] section, instead of `pattern` */
};

/* `text` holds the route's entries in their normal form, one per line. */
struct named_route {
    char name[RATEMAP_NAME_MAX + 1];
    char *text;
    bool is_descriptor;
};

/* The kind of a route's section. */
static inline const char *route_kind(bool is_descriptor)
{
    return is_descriptor ? "descriptor" : "route";
}

/* How one kind of section spells its keys. Each function reports its own errors. */
struct key_syntax {
    bool (*read_part)(const struct source *source, const struct entry *entry,
                      const struct route *route, struct span text, struct key_part *part);
    bool (*read_default)(const struct source *source, const struct entry *entry,
                         const struct route *route, struct route_limit *limit);
};

/* apply = POLICY [by PART[+PART...]][, ...], or none */
bool entry_route_limits(const struct source *source, const struct entry *entry,
                        const struct key_syntax *syntax, struct route *route);

/* Parses the section whose header is on `line`. Call route_free afterwards, even on failure. */
bool route_read(struct ini *ini, unsigned line, struct route *route);
void route_free(struct route *route);

/* Whether the key is made from a cookie, or from a header with credentials. */
bool route_limit_has_credential(const struct route_limit *limit);

/* Prints a `struct route` in its normal form, which is part of the region format. */
void route_print(struct string_builder *out, const void *value);
