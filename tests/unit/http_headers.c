/* HTTP response headers, and the key for a client address. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"
#include "support/criterion_helpers.h"

SUITE(http_headers);

struct lines {
    char text[1024];
    uint64_t reset;
};

/* X-RateLimit-Reset depends on the wall clock, so it is returned separately. */
static struct lines headers_of(ratemap_decision decision)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count = ratemap_headers(&decision, headers, COUNT_OF(headers)), used = 0;
    struct lines lines = {"", 0};

    for (size_t i = 0; i < count; i++) {
        if (strcmp(headers[i].name, "X-RateLimit-Reset") == 0)
            lines.reset = strtoull(headers[i].value, NULL, 10);
        else
            used += (size_t)snprintf(lines.text + used, sizeof lines.text - used, "%s: %s\n",
                                     headers[i].name, headers[i].value);
    }
    return lines;
}

Test(http_headers, an_admission_reports_the_time_until_more_quota_and_until_full)
{
    ratemap_policy *policy = open_policy("limit = 2/s\nburst = 120");
    uint64_t before = clock_wall();
    struct lines lines = headers_of(check_at(policy, "key", 112.5, 0));

    cr_expect_str_eq(lines.text, "X-RateLimit-Limit: 120\nX-RateLimit-Remaining: 7\n"
                                 "RateLimit-Policy: \"p\";q=120;w=60\nRateLimit: \"p\";r=7;t=1\n");
    cr_expect_geq(lines.reset * NS_PER_SECOND, before + 56250 * NS_PER_MS);
    cr_expect_lt(lines.reset * NS_PER_SECOND, clock_wall() + 57250 * NS_PER_MS);
}

Test(http_headers, a_denial_rounds_its_wait_up_and_repeats_it_as_t)
{
    ratemap_policy *policy = open_policy("limit = 1/2.1s\nburst = 4\n[http]\nheaders = ietf");

    check_at(policy, "key", 4, 0);
    cr_expect_str_eq(headers_of(check_at(policy, "key", 2, 0)).text,
                     "Retry-After: 5\nRateLimit-Policy: \"p\";q=4;w=9\nRateLimit: \"p\";r=0;t=5\n");
    cr_expect_str_eq(headers_of(check_at(policy, "key", 2, SECONDS(42) / 10 - 1)).text,
                     "Retry-After: 1\nRateLimit-Policy: \"p\";q=4;w=9\nRateLimit: \"p\";r=1;t=1\n");
}

Test(http_headers, a_request_that_can_never_fit_gets_no_retry_after)
{
    ratemap_policy *policy = open_policy("limit = 0/1ms\n[http]\nheaders = ietf");
    cr_expect_str_eq(headers_of(check_at(policy, "key", 1, 0)).text,
                     "RateLimit-Policy: \"p\";q=0;w=1\nRateLimit: \"p\";r=0\n");
}

Test(http_headers, rounding_to_a_tick_does_not_lengthen_a_new_window)
{
    static const size_t rounded[] = {ALGORITHM_sliding_log, ALGORITHM_anchored_window};

    for (size_t i = 0; i < COUNT_OF(rounded); i++) {
        ratemap_policy *policy = open_algorithm(rounded[i], 10, "m", "[http]\nheaders = ietf");
        cr_expect_str_eq(headers_of(check_at(policy, "key", 1, 1)).text,
                         "RateLimit-Policy: \"p\";q=10;w=60\nRateLimit: \"p\";r=9;t=60\n");
    }
}

Test(http_headers, the_headers_can_be_chosen)
{
    ratemap_policy *legacy = open_policy("limit = 1/s\n[http]\nheaders = x-ratelimit");
    ratemap_policy *none = open_policy("limit = 1/s\n[http]\nheaders = none");
    ratemap_header one;

    ratemap_decision decision = check_at(legacy, "key", 1, 0);
    cr_expect_str_eq(headers_of(decision).text, "X-RateLimit-Limit: 1\nX-RateLimit-Remaining: 0\n");
    cr_expect_eq(ratemap_headers(&decision, &one, 1), 1);

    check_at(none, "key", 1, 0);
    cr_expect_str_eq(headers_of(check_at(none, "key", 1, 0)).text, "");

    ratemap_check(legacy, "", 0, 1, &decision);
    cr_expect_str_eq(headers_of(decision).text, "");
}

static void expect_key(const ratemap *map, const char *address, const char *expected)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(4711)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    bool is_ipv6 = inet_pton(AF_INET6, address, &ipv6.sin6_addr) == 1;
    char key[RATEMAP_ADDRESS_KEY_SIZE];

    cr_assert(is_ipv6 || inet_pton(AF_INET, address, &ipv4.sin_addr) == 1);
    cr_expect_eq(ratemap_address_key(map, is_ipv6 ? (void *)&ipv6 : (void *)&ipv4, key),
                 (int)strlen(expected));
    cr_expect_str_eq(key, expected);
}

Test(http_headers, an_address_key_is_the_canonical_text_of_the_address)
{
    ratemap *usual = open_text("[policy p]\nlimit = 1/s");
    ratemap *wider = open_text("[policy p]\nlimit = 1/s\n[http]\nipv6_prefix = 44");
    ratemap *whole = open_text("[policy p]\nlimit = 1/s\n[http]\nipv6_prefix = 128");
    char key[RATEMAP_ADDRESS_KEY_SIZE];

    expect_key(usual, "203.0.113.9", "203.0.113.9");
    expect_key(usual, "::ffff:203.0.113.9", "203.0.113.9");
    expect_key(usual, "2001:DB8:a:b:1:2:3:4", "2001:db8:a:b::/64");
    expect_key(wider, "2001:db8:abcd::1", "2001:db8:abc0::/44");
    expect_key(whole, "2001:db8::1", "2001:db8::1");
    cr_expect_eq(ratemap_address_key(usual, &(struct sockaddr){.sa_family = AF_UNIX}, key),
                 RATEMAP_ERR_ARGUMENT);
}

Test(http_headers, a_number_of_any_length_is_written_as_printf_writes_it)
{
    for (uint64_t power = 1; power != 0; power = power > UINT64_MAX / 10 ? 0 : power * 10) {
        const uint64_t numbers[] = {power - 1, power, power + power / 3, UINT64_MAX / power};

        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            char ours[32], theirs[32];
            *put_decimal(ours, numbers[i]) = '\0';
            snprintf(theirs, sizeof theirs, "%llu", (unsigned long long)numbers[i]);
            cr_expect_str_eq(ours, theirs);
        }
    }
}
