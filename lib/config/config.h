/* A policy file, read and validated. */
#pragma once

#include "config/http_section.h"
#include "config/policy.h"
#include "config/ratemap_section.h"
#include "config/redis_section.h"

/* `text` is its entries in their normal form, a line for each. */
struct named_route {
    char name[RATEMAP_NAME_MAX + 1];
    char *text;
};

struct config {
    struct region_settings region;
    struct http_settings http;
    char *trusted_proxies; /* in the normal form of networks_print, or NULL */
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
