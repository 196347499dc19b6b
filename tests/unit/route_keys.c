/* The keys that routes build from a request, and finding the client behind trusted proxies. */
#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "handle/map.h"
#include "http/client.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

SUITE(route_keys);

#define CLIENT "192.0.2.7"
#define XFF    "x-forwarded-for: "

static ratemap *keyed_by(const char *key, const char *http)
{
    return open_text("[policy p]\nlimit = 1/s\nkeys = 1\n[http]\n%s\n"
                     "[route r]\nmatch = *\napply = p by %s",
                     http, key);
}

static const char *http_key(ratemap *map, struct request_spec spec, const char *value)
{
    static char key[RATEMAP_KEY_MAX + 1];
    ratemap_http_request request = request_of(&spec);
    int length = ratemap_http_key(map, &request, (ratemap_text){value, strlen(value)}, key);

    if (length < 0)
        return length == RATEMAP_ERR_KEY ? "refused" : "error";
    key[length] = '\0';
    return key;
}

Test(route_keys, the_client_is_the_rightmost_hop_that_is_not_trusted)
{
    ratemap *map = keyed_by("ip", "trusted_proxies = 127.0.0.1, 10.0.0.0/8, unix");
    const char *const rows[][4] = {
        {CLIENT, CLIENT, XFF "198.51.100.1"},
        {"127.0.0.1", "127.0.0.1"},
        {"127.0.0.1", "127.0.0.1", XFF},
        {CLIENT, "127.0.0.1", XFF "198.51.100.1, " CLIENT},
        {CLIENT, "127.0.0.1", XFF "198.51.100.1", XFF CLIENT},
        {CLIENT, "127.0.0.1", XFF CLIENT, XFF "10.1.2.3"},
        {CLIENT, "127.0.0.1", XFF CLIENT ",10.1.2.3"},
        {CLIENT, "127.0.0.1", XFF "unknown,\t" CLIENT " , ,"},
        {"10.9.9.9", "127.0.0.1", XFF "10.9.9.9, 10.1.2.3"},
        {CLIENT, "127.0.0.1", XFF CLIENT ":51234"},
        {CLIENT, "127.0.0.1", XFF "::ffff:" CLIENT},
        {CLIENT, "127.0.0.1", XFF "[::FFFF:c000:207]"},
        {CLIENT, "::ffff:127.0.0.1", XFF CLIENT},
        {"2001:db8:1:2::/64", "127.0.0.1:80", XFF "2001:DB8:1:2:0:0:0:9"},
        {"2001:db8:1:2::/64", "127.0.0.1", XFF "[2001:db8:1:2::ffff]:443"},
        {"fe80::/64", "fe80::1%eth0"},
        {CLIENT, "127.0.0.1", XFF "::ffff:" CLIENT ":443"},
        {"2001:db8:1:1::/64", "127.0.0.1", XFF "2001:db8:1:1:1:2:3:4:443"},
        {"2001:db8:2::/64", "127.0.0.1", XFF "2001:db8:2::4:50003"},
        {"2001:db8:2::/64", "2001:db8:2:::443"},
        {"2001:db8:0:1::/64", "127.0.0.1", XFF "2001:db8::1:2:3:4:443"}, /* a whole address */
        {"127.0.0.1", "127.0.0.1", XFF "2001:db8:2::4:65536"},
        {"127.0.0.1", "127.0.0.1", XFF "2001:db8:2::4:50003:50003"},
        {CLIENT, "64:ff9b::" CLIENT},
        {CLIENT, "127.0.0.1", XFF "[64:ff9b::c000:207]:80"},
        {"64:ff9b::/64", "64:ff9b::1:c000:207"},
        {"64:ff9b:1::c000:207", "64:ff9b:1::" CLIENT},
        {CLIENT, "2001:0:4136:e378:8000:63bf:3fff:fdf8"},
        {CLIENT, "2002:c000:207:abcd::1"},
        {"127.0.0.1", "127.0.0.1", XFF CLIENT ", unknown"},
        {"127.0.0.1", "127.0.0.1", XFF CLIENT ", 198.51.100.1 x"},
        {"10.1.2.3", "127.0.0.1", XFF CLIENT ", 192.0.2.07, 10.1.2.3"},
        {"127.0.0.1", "127.0.0.1", XFF "192.0.2.256"},
        {"127.0.0.1", "127.0.0.1", XFF "192.0.2.4294967303"},
        {"127.0.0.1", "127.0.0.1", XFF "192.0.2"},
        {"127.0.0.1", "127.0.0.1", XFF CLIENT ".1"},
        {"127.0.0.1", "127.0.0.1", XFF CLIENT ":65536"},
        {CLIENT, "", XFF CLIENT},
        {CLIENT, "127.0.0.1", XFF CLIENT ", unix:"},
        {"unix", "unix:"},
        {"host.example.com", "host.example.com", XFF CLIENT},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request_spec spec = {.peer = rows[i][1], .headers = {rows[i][2], rows[i][3]}};
        cr_expect_str_eq(keys_for(map, spec), rows[i][0], "row %zu", i);
        cr_expect_str_eq(http_key(map, spec, ""), rows[i][0], "row %zu", i);
    }
}

Test(route_keys, no_proxy_is_trusted_by_default)
{
    ratemap *map = keyed_by("ip", "");

    cr_expect_str_eq(keys_for(map, REQUEST(.peer = "127.0.0.1", .headers = {XFF CLIENT})),
                     "127.0.0.1");
    cr_expect_str_eq(http_key(map, REQUEST(.peer = "", .headers = {XFF CLIENT}), ""), "unix");
}

static bool trusts(const char *proxies, const char *peer)
{
    char http[128];

    snprintf(http, sizeof http, "trusted_proxies = %s", proxies);
    return strcmp(keys_for(keyed_by("ip", http), REQUEST(.peer = peer, .headers = {XFF CLIENT})),
                  CLIENT) == 0;
}

Test(route_keys, a_cidr_range_contains_its_own_addresses_and_no_others)
{
    cr_expect(trusts("172.16.0.0/12", "172.31.255.255") && !trusts("172.16.0.0/12", "172.32.0.0"));
    cr_expect(trusts("10.1.0.0/16 10.0.0.0/8 10.2.0.0/16 9.0.0.1", "10.3.0.0"));
    cr_expect(trusts("::ffff:10.0.0.0/104", "10.3.0.0") && trusts("10.9.9.9/8", "10.0.0.0"));
    cr_expect(trusts("2001:db8::/33", "2001:db8:7fff::") &&
              !trusts("2001:db8::/33", "2001:db8:8000::"));
    cr_expect(!trusts("::/0", "10.0.0.1") && !trusts("0.0.0.0/0", "::1") && !trusts("::/0", ""));
    cr_expect_not(trusts("none", "10.0.0.1"));
}

Test(route_keys, a_nat64_address_is_in_its_ipv4_range_and_in_its_ipv6_range)
{
    cr_expect(trusts("198.51.100.0/24", "64:ff9b::198.51.100.1"));
    cr_expect(trusts("64:ff9b::/96", "64:ff9b::198.51.100.1"));
    cr_expect(trusts("64:ff9b::/32", "64:ff9b::198.51.100.1"));
    cr_expect_not(trusts("198.51.100.0/24", "64:ff9b::198.51.101.1"));
    cr_expect_not(trusts("64:ff9b::/96", "198.51.100.1"));

    /* A Teredo or 6to4 address is too easy to choose. */
    cr_expect_not(trusts("198.51.100.0/24", "2002:c633:6401::1"));
    cr_expect_not(trusts("198.51.100.0/24", "2001:0:1:2:3:4:39cc:9bfe"));

    ratemap *map = keyed_by("ip\nexempt = 198.51.100.0/24", "");
    cr_expect_str_eq(keys_for(map, REQUEST(.peer = "64:ff9b::198.51.100.1")), "");
}

Test(route_keys, a_client_whose_address_is_unknown_is_a_fallback)
{
    ratemap *map = keyed_by("ip", "trusted_proxies = 10.0.0.0/8");
    const char *const rows[][3] = {
        {NULL, CLIENT, XFF "unknown"},
        {NULL, "10.0.0.1", XFF "unknown, " CLIENT},
        {NULL, "10.0.0.1", XFF "10.0.0.3, 10.0.0.2"},
        {"not an address", "10.0.0.1", XFF CLIENT ", unknown"},
        {"not an address", "10.0.0.1", XFF CLIENT ", unknown, 10.0.0.2"},
        {"no X-Forwarded-For", "10.0.0.1"},
        {"Unix socket", "unix:", XFF CLIENT},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request_spec spec = {.peer = rows[i][1], .headers = {rows[i][2]}};
        ratemap_http_request request = request_of(&spec);
        struct client client;

        client_find(&request, &map->region_view->routing, &client);
        cr_assert_eq(client.fallback_cause != NULL, rows[i][0] != NULL, "row %zu", i);
        cr_expect(!rows[i][0] || strstr(client.fallback_cause, rows[i][0]), "row %zu", i);
    }
}

Test(route_keys, an_address_is_formatted_like_inet_ntop)
{
    ratemap *map = keyed_by("ip", "ipv6_prefix = 128");

    for (unsigned pattern = 0; pattern < 256; pattern++) {
        struct sockaddr_in6 six = {.sin6_family = AF_INET6};
        struct sockaddr_in four = {AF_INET, .sin_addr.s_addr = pattern * 0x01030507U};
        char ours[RATEMAP_ADDRESS_KEY_SIZE], theirs[INET6_ADDRSTRLEN];

        for (unsigned group = 0; group < 8; group++)
            six.sin6_addr.s6_addr16[group] =
                htons((uint16_t)(pattern >> group & 1 ? 0xa << 2 * group % 13 : 0));
        ratemap_address_key(map, (struct sockaddr *)&six, ours);
#ifdef __GLIBC__ /* musl does not shorten the first of two equal runs, as RFC 5952 asks */
        inet_ntop(AF_INET6, &six.sin6_addr, theirs, sizeof theirs);
        if (!strchr(theirs, '.')) /* the obsolete IPv4-compatible form */
            cr_expect_str_eq(ours, theirs);
#endif
        ratemap_address_key(map, (struct sockaddr *)&four, ours);
        cr_expect_str_eq(ours, inet_ntop(AF_INET, &four.sin_addr, theirs, sizeof theirs));
        cr_expect_str_eq(http_key(map, REQUEST(.peer = theirs), ""), theirs);

        ratemap_http_request request = {sizeof request, .peer = (struct sockaddr *)&four};
        char key[RATEMAP_KEY_MAX];
        cr_assert_eq(ratemap_http_key(map, &request, request.target, key), (int)strlen(theirs));
        cr_expect_arr_eq(key, theirs, strlen(theirs));
    }
}

Test(route_keys, each_kind_of_key_is_its_plain_value)
{
    ratemap *map = keyed_by("header:X-Key, p by cookie:sid, p by query:user[id], p by path, "
                            "p by all, p by ip + query:user[id]",
                            "");
    struct request_spec spec = {
        .target = "/a//%62/?x&user%5Bid%5D=c+d%2b&users=e",
        .headers = {"x-key:  a+%41 ", "cookie: xsid=1;SID=2", "cookie: b=c; sid = \"%62+\""},
    };

    cr_expect_str_eq(keys_for(map, spec), "a+%41 b+ c d+ /a/b all " CLIENT "+c d%2B");
    cr_expect_str_eq(keys_for(keyed_by("path", ""), REQUEST(0)), "/");
}

Test(route_keys, a_request_that_lacks_a_part_is_keyed_by_its_address)
{
    ratemap *map = keyed_by("header:A, p by cookie:b, p by query:c, p by path+header:A", "");
    const char *expected = CLIENT " " CLIENT " " CLIENT " " CLIENT;

    cr_expect_str_eq(keys_for(map, REQUEST(0)), expected);
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/?c=", .headers = {"a: ", "cookie: b="})),
                     expected);
}

Test(route_keys, different_values_never_join_to_one_key)
{
    static const char *const values[] = {"a", "ab", "b", "bc", "c", "a+", "+b", "a%2B", "=a", "="};
    ratemap *map = keyed_by("header:A+header:B", "");
    char keys[COUNT_OF(values) * COUNT_OF(values)][32], a[16], b[16];

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        snprintf(a, sizeof a, "a: %s", values[i / COUNT_OF(values)]);
        snprintf(b, sizeof b, "b: %s", values[i % COUNT_OF(values)]);
        snprintf(keys[i], sizeof keys[i], "%s", keys_for(map, REQUEST(.headers = {a, b})));
        for (size_t k = 0; k < i; k++)
            cr_expect_str_neq(keys[i], keys[k]);
    }
}

Test(route_keys, no_value_spends_the_quota_of_another_address)
{
    ratemap *map = keyed_by("header:A", "");
    const char *const rows[][2] = {
        {"198.51.100.1", "=198.51.100.1"},
        {"=198.51.100.1", "==198.51.100.1"},
        {"198.51.100.1+bob", "=198.51.100.1+bob"},
        {"2001:db8::/64", "=2001:db8::/64"},
        {"unix", "=unix"},
        {"all", "=all"},
        {CLIENT, CLIENT},
        {"1.2", "1.2"},
        {"deadbeef", "deadbeef"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char line[32];
        snprintf(line, sizeof line, "a: %s", rows[i][0]);
        cr_expect_str_eq(keys_for(map, REQUEST(.headers = {line})), rows[i][1]);
        cr_expect_str_eq(http_key(map, REQUEST(0), rows[i][0]), rows[i][1]);
    }
}

Test(route_keys, sending_two_values_for_one_part_does_not_bypass_the_limit)
{
    ratemap *map = keyed_by("header:A, p by query:b, p by cookie:c", "");

    cr_expect_str_eq(keys_for(map, REQUEST(.headers = {"a: 1", "a: 2"})), "refused");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/?b=1&%62=2")), "refused");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/?b=1&b=")), "refused");
    cr_expect_str_eq(keys_for(map, REQUEST(.target = "/?b=2&b=%32",
                                           .headers = {"a: 1", "a: 1", "cookie: c=3; c=4"})),
                     "1 2 " CLIENT);
}

/* The key of a route with one policy, or "refused". Valid until the next call. */
static const char *key_of(ratemap *map, const ratemap_http_request *request)
{
    static ratemap_match match;

    if (ratemap_route_match(map, request, &match) == RATEMAP_ERR_KEY)
        return "refused";
    cr_assert_eq(match.count, 1);
    match.keys[match.requests[0].key_len] = '\0';
    return match.keys;
}

/* The key for one line of the header `name`. */
static const char *header_key(const char *name, const char *value, uint32_t flags)
{
    char part[80], line[256];

    snprintf(part, sizeof part, "header:%s", name);
    snprintf(line, sizeof line, "%s:%s", name, value);

    struct request_spec spec = {.headers = {line}};
    ratemap_http_request request = request_of(&spec);

    request.flags = flags;
    return key_of(keyed_by(part, ""), &request);
}

Test(route_keys, every_spelling_of_a_credential_is_the_usual_key)
{
    const char *const rows[][2] = {
        {"Bearer aB", "Bearer aB"},
        {"Bearer aB", "bearer aB"},
        {"Bearer aB", "Bearer   aB"},
        {"Bearer aB", "\tBEARER\t aB \t"},
        {"Bearer aB", "Bearer aB\t"},
        {"Basic YTpi", "bASIC  YTpi"},
        {"bearerToken", "bearerToken"},
        {"bearer", "bearer"},
        {"user:name Secret", "user:name Secret"},
    };
    const char *const other_schemes[][2] = {
        {"Token aB", "TOKEN  aB"},
        {"Api-Key aB", "api-key aB"},
        {"DPoP aB", "dpop aB"},
        {"AWS4-HMAC-SHA256 Credential=a,  b=c", "aws4-hmac-sha256  Credential=a,  b=c"},
    };
    ratemap *map = keyed_by("header:Authorization", "");

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_expect_str_eq(header_key("authorization", rows[i][1], 0), rows[i][0]);
        cr_expect_str_eq(header_key("proxy-authorization", rows[i][1], 0), rows[i][0]);
        cr_expect_str_eq(http_key(map, REQUEST(0), rows[i][1]), rows[i][0]);
    }
    for (size_t i = 0; i < COUNT_OF(other_schemes); i++) {
        cr_expect_str_eq(header_key("authorization", other_schemes[i][1], 0), other_schemes[i][0]);
        cr_expect_str_eq(header_key("x-name", other_schemes[i][1], 0), other_schemes[i][1]);
        cr_expect_str_eq(http_key(map, REQUEST(0), other_schemes[i][1]), other_schemes[i][1]);
    }
    cr_expect_str_eq(
        keys_for(map, REQUEST(.headers = {"authorization: bearer a", "authorization: BEARER a"})),
        "Bearer a");
    cr_expect_str_eq(
        keys_for(map, REQUEST(.headers = {"authorization: bearer a", "authorization: bearer b"})),
        "refused");
}

static void *allocate_in(void *memory, size_t size)
{
    return size <= RATEMAP_KEY_MAX ? memory : NULL;
}

Test(route_keys, the_fast_path_of_a_rule_gives_each_spelling_the_same_quota)
{
    static const char *const values[] = {"Bearer k", "bearer k", "Bearer  k", "Bearer k, Bearer k"};
    static max_align_t memory[RATEMAP_KEY_MAX / sizeof(max_align_t)];
    ratemap *map = ratemap_open_text("[policy p]\nalgorithm = sliding-log\nlimit = 9/d", NULL);
    ratemap_worker *worker = ratemap_worker_create(
        &(ratemap_worker_options){sizeof(ratemap_worker_options), .map = map});
    struct sockaddr_in peer = {.sin_family = AF_INET};
    ratemap_http_request http = {sizeof http, .peer = (struct sockaddr *)&peer,
                                 .flags = RATEMAP_JOINED_HEADERS};
    ratemap_worker_rule rule = {.policy = {"p", 1}, .cost = 1};
    ratemap_worker_request request = {sizeof request,   &http, &rule, 1, .allocate = allocate_in,
                                      .context = memory};

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        ratemap_worker_check *check;

        rule.key = (ratemap_text){values[i], strlen(values[i])};
        cr_assert_eq(ratemap_worker_begin(worker, &request, &check, NULL), RATEMAP_OK);
        cr_expect_str_eq(check->requests[0].key, "Bearer k");
        cr_expect_eq(check->decision.remaining, (double)(8 - i));
    }
    ratemap_worker_close(worker);
}

Test(route_keys, every_spelling_of_a_host_is_one_key)
{
    const char *const rows[][2] = {
        {"a.example", "A.Example"},           {"a.example", "a.example."},
        {"a.example", "a.example:443"},       {"a.example", "a.example.:0080"},
        {"a.example", "a.example:"},          {"[2001:db8::a]", "[2001:DB8::A]:8080"},
        {"=198.51.100.1", "198.51.100.1:80"}, {CLIENT, ":80"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(header_key("host", rows[i][1], 0), rows[i][0]);
}

Test(route_keys, joined_lines_give_the_same_result_as_separate_lines)
{
    const char *const rows[][3] = {
        {"refused", "x-api-key", "a,b"},
        {"refused", "x-api-key", "a, a, b"},
        {"refused", "x-api-key", "a,"},
        {"refused", "x-api-key", "YQ==, x=\"y\""},
        {"refused", "x-api-key", "x=\", 1|a"},
        {"refused", "tenant", "a,b"},
        {"refused", "authorization", "Bearer a, Bearer b"},
        {"refused", "host", "a.example:80, b.example"},
        {"c", "x-api-key", "c, c"},
        {"c", "x-api-key", "c,c, c ,c"},
        {"Bearer k", "authorization", "bearer k,BEARER  k"},
        {"CN=a,O=b", "x-subject", "CN=a,O=b, CN=a,O=b, CN=a,O=b"},
        {"a/1 (b, c)", "user-agent", "a/1 (b, c),a/1 (b, c)"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(header_key(rows[i][1], rows[i][2], RATEMAP_JOINED_HEADERS), rows[i][0],
                         "row %zu", i);
    cr_expect_str_eq(header_key("x-api-key", "a,b", 0), "a,b");
    cr_expect_str_eq(header_key("x-api-key", "c, c", 0), "c, c");

    struct request_spec spec = {.headers = {"cookie: sid=c,sid=c"}};
    ratemap_http_request request = request_of(&spec);

    request.flags = RATEMAP_JOINED_HEADERS;
    cr_expect_str_eq(key_of(keyed_by("cookie:sid", ""), &request), "c");
}

Test(route_keys, a_value_that_may_contain_commas_is_not_split)
{
    const char *const rows[][2] = {
        {"user-agent", "Mozilla/5.0 (KHTML, like Gecko) Safari/537.36,gzip"},
        {"accept-language", "de,en;q=0.5"},
        {"x-forwarded-for", "unknown, 198.51.100.1"},
        {"x_forwarded_for", "unknown, 198.51.100.1"},
        {"referer", "https://a.example/1,2"},
        {"authorization", "Digest username=\"a,b\", nc=00000001, qop=auth"},
        {"authorization", "AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=c;d, Signature=e"},
        {"x-api-key", "\"a,b,c\""},
        {"x-subject", "CN=a,O=Example\\, Inc."},
        {"x-user", "{\"id\":1,\"groups\":[1,2,3]}"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(header_key(rows[i][0], rows[i][1], RATEMAP_JOINED_HEADERS), rows[i][1]);
}

/* A callback that knows "?". The tests' names differ only where they have "-" or "_". */
static bool next_matching_header(void *context, const char *name, size_t *cursor,
                                 ratemap_text *value)
{
    const struct request_spec *spec = context;
    char pattern[80];

    snprintf(pattern, sizeof pattern, "%s:*", name);
    while (spec->headers[*cursor]) {
        const char *line = spec->headers[(*cursor)++], *text = strchr(line, ':') + 1;
        if (fnmatch(pattern, line, 0) == 0) {
            *value = (ratemap_text){text, strlen(text)};
            return true;
        }
    }
    return false;
}

static const char *key_from_lines(ratemap *map, const char *first, const char *second)
{
    struct request_spec spec = {.headers = {first, second}};
    ratemap_http_request request = request_of(&spec);

    request.next_header = next_matching_header;
    return key_of(map, &request);
}

Test(route_keys, a_key_does_not_tell_an_underscore_from_a_hyphen)
{
    static const char *const parts[] = {"header:X-Api-Key", "header:X_Api_Key"};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        ratemap *map = keyed_by(parts[i], "");

        cr_expect_str_eq(key_from_lines(map, "x-api-key: k", NULL), "k");
        cr_expect_str_eq(key_from_lines(map, "x_api_key: k", NULL), "k");
        cr_expect_str_eq(key_from_lines(map, "x-api-key: k", "x_api-key: other"), "refused");
    }
}

Test(route_keys, an_underscore_does_not_forge_a_header_of_the_proxy)
{
    ratemap *map = open_text("[policy p]\nlimit = 1/s\n[http]\ntrusted_proxies = " CLIENT "\n"
                             "[route pro]\nmatch = *\nwhen = header:X-Plan pro\napply = p by all\n"
                             "[route rest]\nmatch = *\napply = p by ip");

    cr_expect_str_eq(key_from_lines(map, "x-plan: pro", NULL), "all");
    cr_expect_str_eq(key_from_lines(map, "x_plan: pro", NULL), CLIENT);
    cr_expect_str_eq(key_from_lines(map, XFF "10.0.0.1", "x_forwarded_for: 10.0.0.2"), "10.0.0.1");
}

Test(route_keys, a_value_that_is_too_long_is_refused)
{
    static char line[RATEMAP_KEY_MAX + 4] = "a:";
    char *value = memset(line + 2, 'k', RATEMAP_KEY_MAX);
    ratemap *map = keyed_by("header:A", "");

    cr_expect_str_eq(keys_for(map, REQUEST(.headers = {line})), value);
    cr_expect_str_eq(http_key(map, REQUEST(0), value), value);
    cr_expect_str_eq(keys_for(keyed_by("header:A+header:B", ""), REQUEST(.headers = {line})),
                     "refused");
    cr_expect_str_eq(keys_for(keyed_by("path", ""), REQUEST(.target = value)), "refused");

    value[0] = '=';
    cr_expect_str_eq(keys_for(map, REQUEST(.headers = {line})), "refused");
    value[0] = value[RATEMAP_KEY_MAX] = 'k';
    cr_expect_str_eq(keys_for(map, REQUEST(.headers = {line})), "refused");
    cr_expect_str_eq(http_key(map, REQUEST(0), value), "refused");
    cr_expect_str_eq(http_key(map, REQUEST(.peer = value), ""), "refused");
}
