/* The keys that routes build from a request, and finding the client behind trusted proxies. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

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
        inet_ntop(AF_INET6, &six.sin6_addr, theirs, sizeof theirs);
        if (!strchr(theirs, '.')) /* the obsolete IPv4-compatible form */
            cr_expect_str_eq(ours, theirs);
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
