/* A parsed and validated policy file. */
#pragma once

#include "config/http_section.h"
#include "config/policy.h"
#include "config/ratemap_section.h"
#include "config/redis_section.h"
#include "config/route.h"

struct config {
    struct region_settings region;
    struct http_settings http;
    struct http_options http_options;
    char *trusted_proxies; /* in the normal form of networks_print, or NULL */
    bool has_http;
    struct redis_settings redis;
    bool has_redis;
    bool is_url; /* it lists no policies or routes, so applying it removes none */
    struct policy *policies;
    size_t policy_count;
    struct named_route *routes;
    size_t route_count;
    struct messages warnings;
};

/* How the reader treats `region` in [ratemap]. */
enum region_use {
    REGION_REQUIRED, /* it must be set */
    REGION_OPTIONAL, /* if it is missing, the kind is REGION_UNSET, even for policy text */
    REGION_IGNORED,  /* always private: no owner or group lookup, and no cluster scope */
};

/* On success, free the result with config_free. */
bool config_read_file(struct config *config, const char *path, enum region_use use,
                      ratemap_error *error);
bool config_read_text(struct config *config, const char *text, enum region_use use,
                      ratemap_error *error);

/* Reads only what is needed to attach, [ratemap] and [redis], from a file that may have errors.
 * Returns false unless it finds a named region. */
bool config_read_attach_settings(struct config *config, const char *path);

void config_free(struct config *config);
