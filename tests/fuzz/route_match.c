/* Fuzzes route matching. The input lines are the target, the peer address, and the value of every
 * header. The fast path must accept only a target with one reading, and an untrusted client must
 * not be able to use another address as its key.
 */
#include "fuzz.h"
#include "http/readings.h"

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

static void compare_with_fast_path(struct span target, bool is_loose)
{
    static char space[1 << 16];
    struct readings readings;
    struct span path, query;
    bool is_found = readings_find(target, is_loose, space, sizeof space, &readings);

    for (size_t i = 0; is_found && i < readings.count; i++)
        REQUIRE(readings.paths[i].length == 0 || readings.paths[i].start[0] == '/');
    if (!target_is_plain(target, &path, &query) || (is_loose && !path_stays_plain(&path)))
        return;
    REQUIRE(is_found && readings.count == 1 && queries_of(target).count == 1);
    REQUIRE(span_equals(path, readings.paths[0]) && span_equals(query, queries_of(target).list[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ratemap *map;
    static ratemap_match match;
    struct span rest = {(const char *)data, size};
    ratemap_text target = take_line(&rest), peer = take_line(&rest), value = take_line(&rest);
    ratemap_http_request request = {
        sizeof request,    {"GET", 3},        target, .peer_text = peer, .next_header = next_header,
        .context = &value, .mount = {"/m", 2}};

    if (!map)
        map = ratemap_open_text(
            "[http]\ntrusted_proxies = 10.0.0.0/8, ::1, unix\n[policy p]\nlimit = 1/s\n"
            "[route a]\nmatch = /a/{b}/*\nwhen = header:h a\napply = p\n[route b]\nmatch = "
            "*\napply = "
            "p by header:h, p by cookie:a, p by query:a, p by path, p by query:b+ip+cookie:b",
            NULL);
    compare_with_fast_path((struct span){target.start, target.length}, false);
    compare_with_fast_path((struct span){target.start, target.length}, true);

    int status = ratemap_route_match(map, &request, &match);
    REQUIRE(status == RATEMAP_ERR_KEY || ratemap_route_check(&match, NULL, NULL) >= 0);

    request.peer_text = (ratemap_text){"192.0.2.7", 9};
    ratemap_route_match(map, &request, &match);
    for (size_t i = 0; i < match.count; i++)
        REQUIRE(match.requests[i].key_len != 8 ||
                memcmp(match.requests[i].key, "10.0.0.1", 8) != 0);
    return 0;
}
