/* The [http] section: responses, paths, and how a client's address is found. */
#pragma once

#include "config/ini.h"

/* These bits are stored in regions. */
enum { HEADERS_X_RATELIMIT = 1, HEADERS_IETF = 2 };

extern const char *const header_set_names[4];

struct http_settings {
    unsigned headers;
    unsigned ipv6_prefix;
};

#define ORIGIN_BYTES_MAX (sizeof((ratemap_header){0}.value) - 1)

enum refusal_body { REFUSAL_TEXT = 0, REFUSAL_JSON = 1 };

extern const char *const refusal_body_names[2];

/* The settings that release 1.0 does not have. This is stored in regions, unless it is all zeros.
 * The texts are in lower case, and are padded with NULs. */
struct http_options {
    uint32_t has_loose_paths;
    uint32_t refusal_body;
    char client_ip_header[RATEMAP_NAME_MAX + 1]; /* "" for X-Forwarded-For */
    char cors[1024];                             /* "*", or origins separated by spaces */
};

extern const struct http_options default_http_options;

bool http_options_are_valid(const struct http_options *options);

/* The caller frees `trusted_proxies`, even after a failure. */
bool read_http_section(struct ini *ini, struct http_settings *http, struct http_options *options,
                       char **trusted_proxies);
