/* Fuzzes route matching. The input lines are the target, the peer address, and the value of every
 * header. Path normalization must be idempotent, and an untrusted client must not be able to use
 * another address as its key.
 */
#include "base/url.h"
#include "fuzz.h"

static bool next_header(void *value, const char *name, size_t *cursor, ratemap_text *text)
{
    (void)name;
    *text = *(ratemap_text *)value;
    return (*cursor)++ < 2;
}

static ratemap_text take_line(struct span *rest)
{
    struct span line = span_cut(rest, '\n');
    return (ratemap_text){line.start, line.length};
}

static void normalize_twice(ratemap_text target)
{
    static char encoded[3 * (RATEMAP_KEY_MAX + 1) + 1];
    struct path once, twice;

    path_normalize((struct span){target.start, target.length}, &once);
    for (size_t i = 0; i < once.length; i++)
        sprintf(encoded + 3 * i, "%%%02x", (unsigned char)once.text[i]);
    path_normalize((struct span){encoded, 3 * once.length}, &twice);
    REQUIRE(once.length == twice.length && memcmp(once.text, twice.text, once.length) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ratemap *map;
    static ratemap_match match;
    struct span rest = {(const char *)data, size};
    ratemap_text target = take_line(&rest), peer = take_line(&rest), value = take_line(&rest);
    ratemap_http_request request = {sizeof request, {"GET", 3}, target, NULL, peer,
                                    next_header,    &value,     0,      0};

    if (!map)
        map = ratemap_open_text(
            "[http]\ntrusted_proxies = 10.0.0.0/8, ::1, unix\n[policy p]\nlimit = 1/s\n"
            "[route a]\nmatch = /a/*\nwhen = header:h a\napply = p\n[route b]\nmatch = *\napply = "
            "p by header:h, p by cookie:a, p by query:a, p by path, p by query:b+ip+cookie:b",
            NULL);
    normalize_twice(target);

    int status = ratemap_route_match(map, &request, &match);
    REQUIRE(status == RATEMAP_ERR_KEY || ratemap_route_check(&match, NULL, NULL) >= 0);

    request.peer_text = (ratemap_text){"192.0.2.7", 9};
    ratemap_route_match(map, &request, &match);
    for (size_t i = 0; i < match.count; i++)
        REQUIRE(match.requests[i].key_len != 8 ||
                memcmp(match.requests[i].key, "10.0.0.1", 8) != 0);
    return 0;
}
