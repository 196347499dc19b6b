/* A policy file, read and validated. */
#pragma once

#include <limits.h>
#include <ratemap.h>
#include <sys/types.h>

#include "algorithm/algorithm.h"
#include "config/redis_settings.h"
#include "config/sharing.h"

#define POLICIES_MAX 1024

/* These numbers are stored in regions. */
enum when_full {
    WHEN_FULL_EVICT = 0,
    WHEN_FULL_ALLOW = 1,
    WHEN_FULL_DENY = 2,
};

extern const char *const when_full_names[3];

struct policy {
    char name[RATEMAP_NAME_MAX + 1];
    uint32_t algorithm; /* a row of `algorithms` */
    enum when_full when_full;
    struct limit limit;
    uint64_t keys;
    bool dry_run;
    bool record_keys;
    struct sharing sharing;
};

/* Whether the reader could have produced it. */
bool policy_is_valid(const struct policy *policy);

enum region_kind {
    REGION_UNSTATED,
    REGION_PRIVATE,
    REGION_NAMED,
};

#define NO_OWNER ((uid_t)-1)
#define NO_GROUP ((gid_t)-1)

struct region_settings {
    enum region_kind kind;
    char path[PATH_MAX];
    mode_t mode;
    uid_t owner;
    gid_t group;
    bool has_mode;
};

/* These numbers are stored in regions. */
enum {
    HEADERS_X_RATELIMIT = 1,
    HEADERS_IETF = 2,
};

extern const char *const header_set_names[4];

struct http_settings {
    unsigned headers;
    unsigned ipv6_prefix;
};

/* These numbers are stored in regions. */
enum clock_choice {
    CHOICE_AUTO = 0,
    CHOICE_SYSTEM = 1,
};

extern const char *const clock_choice_names[2];

/* `text` is its entries in their normal form, a line for each. */
struct named_route {
    char name[RATEMAP_NAME_MAX + 1];
    char *text;
};

struct config {
    struct region_settings region;
    enum clock_choice clock;
    bool has_clock;
    struct http_settings http;
    char *trusted_proxies; /* as networks_print gives them; or NULL */
    bool has_http;
    struct redis_settings redis;
    bool has_redis;
    struct policy *policies;
    size_t policy_count;
    struct named_route *routes;
    size_t route_count;
};

/* What becomes of the [ratemap] section. */
enum region_use {
    REGION_REQUIRED, /* `region` must be there */
    REGION_OPTIONAL, /* it may be left out, and is then unstated even in text */
    REGION_IGNORED,  /* private whatever it says, with no accounts to look up and no cluster */
};

/* After success, free the result with config_free. */
bool config_read_file(struct config *config, const char *path, enum region_use use,
                      ratemap_error *error);
bool config_read_text(struct config *config, const char *text, enum region_use use,
                      ratemap_error *error);

/* Of a file that may be bad, reads only what attaching takes: [ratemap] and [redis], as far as they
 * can be read. False unless that names a region. */
bool config_salvage(struct config *config, const char *path);

void config_free(struct config *config);
