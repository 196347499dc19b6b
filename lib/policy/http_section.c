#include "policy/quantity.h"
#include "policy/sections.h"

enum { KEY_HEADERS, KEY_IPV6_PREFIX };

const char *const header_set_names[] = {
    [0] = "none",
    [HEADERS_X_RATELIMIT] = "x-ratelimit",
    [HEADERS_IETF] = "ietf",
    [HEADERS_X_RATELIMIT | HEADERS_IETF] = "all",
};

bool read_http_section(struct ini *ini, struct http_settings *http)
{
    size_t headers = http->headers;
    uint64_t prefix = http->ipv6_prefix;
    struct entry entries[] = {
        [KEY_HEADERS] = {.key = "headers"},
        [KEY_IPV6_PREFIX] = {.key = "ipv6_prefix"},
    };

    if (!ini_read_entries(ini, entries, COUNT_OF(entries)) ||
        !entry_choose(ini->source, &entries[KEY_HEADERS], header_set_names,
                      COUNT_OF(header_set_names), &headers) ||
        !entry_count(ini->source, &entries[KEY_IPV6_PREFIX], 128, &prefix))
        return false;
    *http = (struct http_settings){(unsigned)headers, (unsigned)prefix};
    return true;
}
