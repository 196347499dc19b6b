/* Banned and allowed networks, and bans with `ban_scope = client`. */
#include <arpa/inet.h>
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"
#include "support/interrupted_apply.h"
#include "support/records.h"

SUITE(network_ban);

#define SITE                                                                                       \
    "[http]\ntrusted_proxies = 10.9.9.9\n"                                                         \
    "[route login]\nmatch = /login\napply = login by header:X-User\n"                              \
    "[policy login]\nalgorithm = sliding-log\nlimit = 1/h\n"

static bool is_banned(ratemap *map, const char *peer)
{
    ratemap_decision decision;

    if (check_request(map, REQUEST(.peer = peer), &decision) < 0)
        cr_assert_fail("the request from %s failed", peer);
    return decision.reason == RATEMAP_REASON_BANNED;
}

static int log_in(ratemap *map, const char *peer)
{
    return check_request(map, REQUEST(.target = "/login", .peer = peer, .headers = {"x-user:al"}),
                         NULL);
}

Test(network_ban, a_banned_network_is_denied_whether_or_not_a_route_matches)
{
    ratemap *map = open_text(SITE);
    ratemap_http_stats stats = {.size = sizeof stats};

    must_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "203.0.113.0/24", .reason = "scanner"));
    cr_expect(is_banned(map, "203.0.113.255"));
    cr_expect(is_banned(map, "::ffff:203.0.113.0"));
    cr_expect_not(is_banned(map, "203.0.114.0"));
    cr_expect_eq(log_in(map, "203.0.113.9"), RATEMAP_DENIED);
    cr_expect_eq(log_in(map, "192.0.2.1"), RATEMAP_OK, "the banned request was charged");
    cr_assert_eq(ratemap_region_http_stats(map, &stats), RATEMAP_OK);
    cr_expect_eq(stats.banned, 3);
    cr_expect_str_eq(listed_records(map, QUERY(.key = text_of("203.0.113.5"))),
                     "ban - 203.0.113.0/24 scanner");
}

Test(network_ban, the_client_behind_a_trusted_proxy_is_the_one_that_is_looked_up)
{
    ratemap *map = open_text(SITE);
    struct request_spec spec = {.peer = "10.9.9.9", .headers = {"x-forwarded-for:203.0.113.5"}};

    ban(map, NULL, "203.0.113.5");
    cr_expect_eq(check_request(map, spec, NULL), RATEMAP_DENIED);
    spec.peer = "10.9.9.8";
    cr_expect_eq(check_request(map, spec, NULL), RATEMAP_OK);
}

Test(network_ban, an_ipv6_address_stands_for_its_clients_network)
{
    ratemap *map = open_text(SITE);

    ban(map, NULL, "2001:db8:1:2::7");
    cr_expect_str_eq(listed_records(map, NULL), "ban - 2001:db8:1:2::/64");
    cr_expect(is_banned(map, "2001:db8:1:2:ffff::1"));
    cr_expect_not(is_banned(map, "2001:db8:1:3::7"));
    cr_expect_eq(must_clear(map, RECORD(RATEMAP_RECORD_BAN, NULL, "2001:db8:1:2::99")), 1);
    cr_expect_not(is_banned(map, "2001:db8:1:2::7"));
}

Test(network_ban, an_allowed_network_is_exempt_from_routes_and_bans)
{
    ratemap *map = open_text(SITE);

    ban(map, NULL, "0.0.0.0/0");
    must_set(map, RECORD(RATEMAP_RECORD_ALLOW, NULL, "192.0.2.0/24"));
    cr_expect(is_banned(map, "192.0.3.1"));
    for (int i = 0; i < 3; i++)
        cr_expect_eq(log_in(map, "192.0.2.1"), RATEMAP_OK);
    cr_expect_eq(must_clear(map, RECORD(RATEMAP_RECORD_ALLOW, NULL, "192.0.2.0/24")), 1);
    cr_expect(is_banned(map, "192.0.2.1"));
}

Test(network_ban, a_client_ban_covers_every_request_and_one_unban_ends_it)
{
    static const char *const names[] = {"192.0.2.1", "al"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ratemap *map = open_text(SITE "ban = 1d\nban_scope = client");

        cr_assert_eq(log_in(map, "192.0.2.1"), RATEMAP_OK);
        cr_assert_eq(log_in(map, "192.0.2.1"), RATEMAP_DENIED);
        cr_expect_eq(log_in(map, "192.0.2.2"), RATEMAP_DENIED);
        cr_expect(is_banned(map, "192.0.2.1"));
        cr_expect_not(is_banned(map, "192.0.2.2"), "it did not start the ban");
        cr_expect_str_eq(listed_records(map, NULL), "ban - 192.0.2.1 step 1\nban login al step 1");
        cr_expect_eq(must_clear(map, RECORD(RATEMAP_RECORD_BAN, NULL, names[i])), 2);
        cr_expect_eq(log_in(map, "192.0.2.1"), RATEMAP_OK);
    }
}

Test(network_ban, a_ban_of_the_key_alone_leaves_the_address_its_other_requests)
{
    ratemap *map = open_text(SITE "ban = 1d");

    log_in(map, "192.0.2.1");
    cr_assert_eq(log_in(map, "192.0.2.1"), RATEMAP_DENIED);
    cr_expect_not(is_banned(map, "192.0.2.1"));
}

Test(network_ban, a_ban_holds_during_and_after_a_migration)
{
    ratemap *map = open_text(SITE);

    ban(map, NULL, "203.0.112.0/20");
    start_interrupted_migration(map, SITE "[ratemap]\nmax_records = 77");
    cr_expect(is_banned(map, "203.0.113.5"));
    ban(map, NULL, "198.51.100.1");
    cr_expect_eq(record_stats(map).max_records, 77);
    cr_expect(is_banned(map, "203.0.113.5"));
}

Test(network_ban, text_that_is_not_a_network_is_refused)
{
    static const char *const texts[] = {"alice", "", "192.0.2.0/33", "192.0.2", "::1/129", "/8"};
    ratemap *map = open_text(SITE);
    ratemap_error error;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        cr_expect_eq(ratemap_record_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, texts[i]), &error),
                     RATEMAP_ERR_ARGUMENT, "%s", texts[i]);
        cr_expect(strstr(error.message, "is not an IP address or CIDR range"));
    }
}

/* The first 32 bits of an address vary. In IPv6 they follow `skipped` fixed bytes. */
struct range {
    uint32_t first;
    unsigned bits;
    bool is_banned;
};

static const char *address_text(int skipped, uint32_t number)
{
    static char text[INET6_ADDRSTRLEN];
    unsigned char bytes[16] = {0x26, 0x00};
    uint32_t big_endian = htonl(number);

    memcpy(bytes + skipped, &big_endian, sizeof big_endian);
    return inet_ntop(skipped ? AF_INET6 : AF_INET, bytes, text, sizeof text);
}

static void toggle(ratemap *map, int skipped, struct range *range)
{
    char text[64];

    snprintf(text, sizeof text, "%s/%u", address_text(skipped, range->first),
             range->bits + 8 * (unsigned)skipped);
    range->is_banned = !range->is_banned;
    if (range->is_banned)
        ban(map, NULL, text);
    else
        cr_assert_eq(must_clear(map, RECORD(RATEMAP_RECORD_BAN, NULL, text)), 1);
}

static bool is_in_any(const struct range *ranges, size_t count, uint32_t number)
{
    for (const struct range *range = ranges; range < ranges + count; range++) {
        if (range->is_banned && (number ^ range->first) >> (32 - range->bits) == 0)
            return true;
    }
    return false;
}

Test(network_ban, lookups_agree_with_a_linear_search_at_the_edges_of_random_networks)
{
    static const int skips[] = {0, 2, 4};

    for (uint64_t seed = 0; seed < COUNT_OF(skips); seed++) {
        ratemap *map = open_text(SITE "[ratemap]\nmax_records = 100\nmax_auto_bans = 1");
        struct range ranges[100] = {0};
        uint64_t state = seed;

        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            unsigned bits = 7 + (unsigned)(i % 26);
            uint32_t number = (uint32_t)(i << 25 | random_below(&state, 1 << 25));
            ranges[i] = (struct range){number >> (32 - bits) << (32 - bits), bits, false};
        }
        for (int step = 0; step < 400; step++) {
            toggle(map, skips[seed], &ranges[random_below(&state, COUNT_OF(ranges))]);

            struct range range = ranges[random_below(&state, COUNT_OF(ranges))];
            uint32_t end = range.first + (UINT32_C(1) << (32 - range.bits));
            uint32_t edges[] = {range.first - 1, range.first, end - 1, end};
            for (size_t i = 0; i < COUNT_OF(edges); i++) {
                const char *peer = address_text(skips[seed], edges[i]);
                if (is_banned(map, peer) != is_in_any(ranges, COUNT_OF(ranges), edges[i]))
                    cr_assert_fail("%s at step %d", peer, step);
            }
        }
    }
}
