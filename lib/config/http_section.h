/* The [http] section: response headers, and how a client's address is found. */
#pragma once

#include "config/ini.h"

/* These bits are stored in regions. */
enum { HEADERS_X_RATELIMIT = 1, HEADERS_IETF = 2 };

extern const char *const header_set_names[4];

struct http_settings {
    unsigned headers;
    unsigned ipv6_prefix;
};

/* The caller frees `trusted_proxies`, even after a failure. */
bool read_http_section(struct ini *ini, struct http_settings *http, char **trusted_proxies);
