/* host, user_agent, from, continue and loose_paths, and the key parts that need no body. */
#include <fnmatch.h>
#include <stdio.h>

#include "config/glob.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(route_conditions);

#define P "[policy p]\nalgorithm = sliding-log\nlimit = 9/h\nkeys = 64\n"

static void random_text(uint64_t *seed, const char *alphabet, size_t most, char *text)
{
    size_t length = random_below(seed, most + 1);

    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(seed, strlen(alphabet))];
    text[length] = '\0';
}

/* "@" and "`" differ only in the bit that a first comparison ignores. */
Test(route_conditions, a_glob_matches_what_fnmatch_matches)
{
    uint64_t seed = 1;
    unsigned matched = 0;

    for (int round = 0; round < 20000; round++) {
        char pattern[16] = "*", text[80];
        struct source source = {"", .error = &(ratemap_error){0}};
        struct globs globs;

        random_text(&seed, "abB@?**", 8, pattern + round % 2);
        random_text(&seed, round % 3 ? "aAb@`" : "````````````aB@", round % 5 ? 70 : 4, text);
        if (!pattern[0])
            continue;
        cr_assert(entry_globs(&source, &(struct entry){"", span_of(pattern), 1}, &globs));

        bool expected = fnmatch(pattern, text, FNM_CASEFOLD) == 0;
        if (globs_match(&globs, span_of(text)) != expected)
            cr_assert(false, "%s on %s", pattern, text);
        matched += expected;
        globs_free(&globs);
    }
    cr_expect(matched > 2000 && matched < 18000, "%u", matched);
}

Test(route_conditions, a_host_ignores_case_the_port_and_a_final_dot)
{
    ratemap *map =
        open_text(P "[route shop]\nmatch = *\nhost = Shop.example. *.shop.example\napply = p");
    const char *const rows[][2] = {
        {"host: shop.example", "shop"},     {"host: SHOP.example.:443", "shop"},
        {"host: a.b.shop.example", "shop"}, {"host: myshop.example", ""},
        {"host: shop.example.org", ""},     {NULL, ""},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(route_for(map, REQUEST(.headers = {rows[i][0]})), rows[i][1], "row %zu",
                         i);
    cr_expect_str_eq(route_for(map, REQUEST(.target = "http://u@Shop.example:80/a")), "shop");
    cr_expect_str_eq(route_for(map, REQUEST(.host = "shop.example")), "shop");
}

Test(route_conditions, two_different_hosts_are_refused_only_if_a_route_asks_for_the_host)
{
    ratemap *map = open_text(P "[route shop]\nmatch = /shop\nhost = a\napply = p\n"
                               "[route key]\nmatch = /key\napply = p by host\n"
                               "[route rest]\nmatch = *\napply = p by all");

    cr_expect_str_eq(keys_for(map, REQUEST(.target = "http://a/shop", .headers = {"host: b"})),
                     "refused");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/shop", .headers = {"host: b", "host: a"})),
                     "refused");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/key", .host = "a", .headers = {"host: b"})),
                     "refused");
    cr_expect_str_eq(
        keys_for(map, REQUEST(.target = "/key", .host = "x.:1", .headers = {"host: X"})), "x");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "http://a/", .headers = {"host: b"})), "all");
}

Test(route_conditions, any_user_agent_line_may_match_and_a_missing_one_is_a_dash)
{
    ratemap *map = open_text(P "[route bots]\nmatch = *\nuser_agent = \"*bot*\", \"-\"\napply = p");

    cr_expect_str_eq(route_for(map, REQUEST(.headers = {"user-agent: aBOT", "user-agent: b"})),
                     "bots");
    cr_expect_str_eq(route_for(map, REQUEST(.headers = {"user-agent: "})), "bots");
    cr_expect_str_eq(route_for(map, REQUEST(0)), "bots");
    cr_expect_str_eq(route_for(map, REQUEST(.headers = {"user-agent: bo-t"})), "");
}

Test(route_conditions, other_clients_than_from_go_on_to_later_routes)
{
    ratemap *map = open_text(P "[route nobody]\nmatch = *\nfrom = none\napply = p\n"
                               "[route office]\nmatch = *\nfrom = 10.0.0.0/8\napply = none\n"
                               "[route rest]\nmatch = *\napply = p");

    cr_expect_str_eq(route_for(map, REQUEST(.peer = "10.1.2.3")), "office");
    cr_expect_str_eq(route_for(map, REQUEST(.peer = "11.1.2.3")), "rest");
}

#define CHAIN                                                                                      \
    P "[policy one]\nlimit = 1/h\nkeys = 64\n"                                                     \
      "[route deep]\nmatch = /a/b\napply = p by path\ncontinue = yes\nexempt = 10.0.0.1\n"         \
      "[route site]\nmatch = /*\napply = p by all\ncontinue = yes\n"                               \
      "[route a]\nmatch = /a/*\napply = one by ip\n"                                               \
      "[route late]\nmatch = /*\napply = p by host\ncontinue = yes\n"

Test(route_conditions, routes_apply_in_file_order_up_to_the_first_that_does_not_continue)
{
    ratemap *map = open_text(CHAIN);

    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a/b")), "/a/b all 192.0.2.7");
    cr_expect_str_eq(ratemap_route_name(last_match()->route), "deep");
    cr_expect_str_eq(ratemap_route_name(ratemap_request_route(&last_match()->requests[2])), "a");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/a/b", .peer = "10.0.0.1")), "all 10.0.0.1");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/x", .host = "h")), "all h");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/x/../a/c", .host = "h")), "all h 192.0.2.7");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/m/a/c", .mount = "/m")), "all 192.0.2.7");
    cr_expect_null(ratemap_request_route(&(ratemap_request){0}));
}

Test(route_conditions, an_admission_counts_in_every_route_and_a_denial_in_the_one_that_denied)
{
    ratemap *map = open_text(CHAIN);
    const uint64_t expected[][2] = {{1, 0}, {1, 0}, {1, 2}, {0, 0}};

    for (int i = 0; i < 3; i++)
        cr_expect_eq(check_request(map, REQUEST(.target = "/a/b"), NULL), i > 0);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ratemap_route_info info = {.size = sizeof info};
        ratemap_route_describe(ratemap_route_at(map, i), &info);
        cr_expect(info.allowed == expected[i][0] && info.denied == expected[i][1], "route %zu", i);
    }
    cr_expect_eq(peek_at(ratemap_find(map, "p"), "all", 0, ratemap_now(map)).remaining, 8);
}

/* No route covers another, so the file is valid. */
Test(route_conditions, a_request_with_too_many_limits_is_refused_and_not_partly_limited)
{
    char text[4096] = P, agent[64] = "user-agent: ", *end = text + strlen(text);

    for (int i = 0; i < 20; i++)
        end += sprintf(end, "[route r%d]\nmatch = *\nuser_agent = *%c*\napply = p\ncontinue = on\n",
                       i, 'a' + i);

    ratemap *map = open_text("%s", text);
    for (int count = 1; count <= 20; count++) {
        agent[strlen(agent)] = (char)('a' + count - 1);
        cr_expect_eq(match_request(map, REQUEST(.headers = {agent})),
                     count <= 16 ? RATEMAP_OK : RATEMAP_ERR_KEY);
        cr_expect_eq(last_match()->count, count <= 16 ? (size_t)count : 0);
    }
}

Test(route_conditions, loose_paths_apply_to_patterns_and_requests_alike)
{
    ratemap *map = open_text(P "[route login]\nmatch = /Auth/login\napply = p by path\n"
                               "[route feed]\nmatch = /feed.xml\napply = p by path\n"
                               "[route user]\nmatch = /user/{Id}\napply = p by param:Id\n"
                               "[http]\nloose_paths = true");
    const char *const rows[][2] = {
        {"/auth/login.json", "/auth/login"},
        {"/AUTH;x/Login.XML;y=1/", "/auth/login"},
        {"/;x/auth/login", "/auth/login"},
        {"/INDEX.PHP/auth/%4cogin", "/auth/login"},
        {"/feed.xml", "/feed"},
        {"/user/Kim.json", "kim"},
        {"/auth/login.html", ""},
        {"/auth.json/login", ""},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(keys_for(map, REQUEST(.target = rows[i][0])), rows[i][1], "%s",
                         rows[i][0]);
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/Shop/feed", .mount = "/Shop")),
                     "/shop/feed");
}

Test(route_conditions, each_key_part_has_its_value_or_falls_back_to_the_address)
{
    const struct {
        const char *by, *key;
        struct request_spec spec;
    } rows[] = {
        {"bearer", "Tok", {.headers = {"authorization: bEaReR \t Tok"}}},
        {"bearer", "192.0.2.7", {.headers = {"authorization: Basic Tok"}}},
        {"bearer", "=10.0.0.1", {.headers = {"authorization: Bearer 10.0.0.1"}}},
        {"bearer", "refused", {.headers = {"authorization: Bearer a", "authorization: Bearer b"}}},
        {"ip/24", "192.0.2.0/24", {0}},
        {"ip/32", "192.0.2.7", {0}},
        {"ip/1", "128.0.0.0/1", {0}},
        {"ip/24", "192.0.2.0/24", {.peer = "64:ff9b::192.0.2.9"}},
        {"ip/24", "2001:db8:1:2::/64", {.peer = "2001:db8:1:2::7"}},
        {"ip/24/40+all", "2001:db8::/40+all", {.peer = "2001:db8:1:2::7"}},
        {"ip/24", "unix", {.peer = "unix:"}},
        {"param:b+param:a", "y z+x", {.target = "/x/y%20z/rest"}},
        {"param:b", "y", {.target = "/m/x/y", .mount = "/m"}},
        {"lower(query:q)", "a b", {.target = "/x/y?q=+%09A+b%00%20"}},
        {"lower(query:q)", "192.0.2.7", {.target = "/x/y?q=++"}},
        {"lower(query:q)", "=all", {.target = "/x/y?q=ALL"}},
        {"host+lower(query:q)", "h+a%2Bb\xc3\x84", {.target = "/x/y?q=A%2bB%C3%84", .host = "H"}},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request_spec spec = rows[i].spec;
        ratemap *map = open_text(P "[route r]\nmatch = /{a}/:b%s\napply = p by %s",
                                 spec.mount ? "" : "/*", rows[i].by);

        spec.target = spec.target ? spec.target : "/x/y";
        cr_expect_str_eq(keys_for(map, spec), rows[i].key, "row %zu", i);
    }
}

Test(route_conditions, the_client_ip_header_is_read_from_the_right_and_only_from_a_proxy)
{
    const char *const rows[][4] = {
        {"X-Real-IP", "192.0.2.1", "x-real-ip: 192.0.2.1", "x-forwarded-for: 192.0.2.2"},
        {"X-Real-IP", "192.0.2.1", "x-real-ip: 192.0.2.2", "x-real-ip: 192.0.2.1"},
        {"X-Real-IP", "10.0.0.1", "x-forwarded-for: 192.0.2.2"},
        {"X-Forwarded-For", "192.0.2.2", "x-forwarded-for: 192.0.2.2"},
        {"Forwarded", "192.0.2.1", "forwarded: for=192.0.2.2, For=192.0.2.1;by=x, for=10.0.0.2"},
        {"Forwarded", "2001:db8::/64", "forwarded: proto=https; for=\"[2001:db8::1]:443\""},
        {"Forwarded", "192.0.2.1", "forwarded: for=\"192.0.2.2, for=192.0.2.1"},
        {"Forwarded", "192.0.2.1", "forwarded: for=192.0.2.1;host=\"a\\\",for=192.0.2.2;b\""},
        {"Forwarded", "10.0.0.1", "forwarded: for=192.0.2.2, for=_hidden"},
        {"Forwarded", "10.0.0.1", "forwarded: for=192.0.2.2, proto=http"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap *map = open_text(P "[route r]\nmatch = *\napply = p\n[http]\n"
                                   "trusted_proxies = 10.0.0.0/8\nclient_ip_header = %s",
                                 rows[i][0]);
        struct request_spec spec = {.peer = "10.0.0.1", .headers = {rows[i][2], rows[i][3]}};

        cr_expect_str_eq(keys_for(map, spec), rows[i][1], "row %zu", i);
        spec.peer = "11.0.0.1";
        cr_expect_str_eq(keys_for(map, spec), "11.0.0.1", "row %zu", i);
    }
}
