/* HTTP response headers, and the key for a client address. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"
#include "support/criterion_helpers.h"
#include "support/http_request.h"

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

Test(http_headers, an_aligned_window_resets_exactly_at_its_end)
{
    static const size_t aligned[] = {ALGORITHM_fixed_window, ALGORITHM_sliding_counter};
    static const struct {
        int64_t drift_ms;
        uint64_t late_seconds;
    } rows[] = {{0, 0}, {3, 0}, {-3, 0}, {900, 0}, {-900, 0}, {4200, 5}};
    uint64_t period = (uint64_t)endless_period_days() * 86400;
    uint64_t end = (clock_wall() / NS_PER_SECOND / period + 1) * period;

    for (size_t i = 0; i < COUNT_OF(aligned); i++) {
        ratemap_policy *policy = open_algorithm(aligned[i], 100, endless_period(), "");
        uint64_t reset = aligned[i] == ALGORITHM_fixed_window ? end : end + period;

        for (size_t k = 0; k < COUNT_OF(rows); k++) {
            uint64_t began, sent;

            /* A stall between the two readings of the clock would add to the drift. */
            do {
                began = clock_wall();
                ratemap_decision decision = check_at(policy, "key", 0.001, 1);
                decision.reset_after_ns = (int64_t)(reset * NS_PER_SECOND - began) +
                                          rows[k].drift_ms * (int64_t)NS_PER_MS;
                sent = headers_of(decision).reset;
            } while (clock_wall() - began > 50 * NS_PER_MS);
            cr_expect_eq(sent, reset + rows[k].late_seconds, "algorithm %zu, row %zu", i, k);
        }
    }
}

Test(http_headers, the_quota_and_the_window_give_the_rate)
{
    const char *const rows[][2] = {
        {"limit = 1000/s\nburst = 10", ";q=1000;w=1\n"},
        {"limit = 1000/s\nburst = 1500", ";q=2000;w=2\n"},
        {"limit = 300000/s\nburst = 1", ";q=300000;w=1\n"},
        {"limit = 100/m\nburst = 20", ";q=20;w=12\n"},
        {"algorithm = leaky-bucket\nlimit = 3/s", ";q=6;w=2\n"},
        {"algorithm = fixed-window\nlimit = 10/100ms", ";q=100;w=1\n"},
        {"algorithm = sliding-log\nlimit = 10/1.5s", ";q=13;w=2\n"},
        {"algorithm = concurrency\nlimit = 5\nhold = 100ms",
         ";q=5;w=1;qu=\"concurrent-requests\"\n"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct lines lines = headers_of(check_at(open_policy("%s", rows[i][0]), "key", 1, 0));
        cr_expect(strstr(lines.text, rows[i][1]), "row %zu: %s", i, lines.text);
    }
}

Test(http_headers, a_decision_keeps_its_own_quota_after_the_policy_changes)
{
    ratemap_policy *policy = open_policy("limit = 1000/s\nburst = 10");
    ratemap_decision decision = check_at(policy, "key", 1, 0);

    apply_policy(policy, "algorithm = concurrency\nlimit = 5");
    cr_expect(strstr(headers_of(decision).text, ";q=10;w=1\n"));
}

Test(http_headers, the_stricter_of_ours_and_the_applications_is_sent)
{
    /* Retry-After, three X-RateLimit- headers and two lists: Add, Replace or Skip. */
    const char *const rows[][3] = {
        {"AAAAAA", "content-type: text/plain", "ratelimit: \"app\";r=0"},
        {"ASSSAA", "x-ratelimit-remaining: 2"},
        {"ASSSAA", "x-ratelimit-remaining: 9", "x-ratelimit-remaining: 8, 2.5"},
        {"ARRRAA", "x-ratelimit-remaining: 3"},
        {"ARRRAA", "x-ratelimit-remaining: 10"},
        {"ARRRAA", "x-ratelimit-remaining: -1"},
        {"ARRRAA", "x-ratelimit-limit: 1"},
        {"ARRRAA", "x-ratelimit-reset: 1"},
        {"SAAAAA", "retry-after: 100"},
        {"RAAAAA", "retry-after: 9"},
        {"RAAAAA", "retry-after: soon"},
        {"SAAAAA", "retry-after: Fri, 31 Dec 2999 23:59:59 GMT"},
        {"RAAAAA", "retry-after: Sun, 06 Nov 1994 08:49:37 GMT"},
    };
    ratemap_policy *policy = open_policy("algorithm = sliding-log\nlimit = 4/m");
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    check_at(policy, "key", 1, 0);
    ratemap_decision denial = check_at(policy, "key", 4, 0);
    size_t count = ratemap_headers(&denial, headers, COUNT_OF(headers));

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request_spec spec = {.headers = {rows[i][1], rows[i][2]}};
        ratemap_header_action actions[RATEMAP_HEADERS_MAX];
        char letters[RATEMAP_HEADERS_MAX + 1] = "";

        ratemap_merge_headers(headers, count, request_of(&spec).next_header, &spec, actions);
        for (size_t k = 0; k < count; k++)
            letters[k] = "ARS"[actions[k]];
        cr_expect_str_eq(letters, rows[i][0], "row %zu", i);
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
    expect_key(usual, "64:ff9b::203.0.113.9", "203.0.113.9");
    expect_key(usual, "2001:DB8:a:b:1:2:3:4", "2001:db8:a:b::/64");
    expect_key(wider, "2001:db8:abcd::1", "2001:db8:abc0::/44");
    expect_key(whole, "2001:db8::1", "2001:db8::1");
    cr_expect_eq(ratemap_address_key(usual, &(struct sockaddr){.sa_family = AF_UNIX}, key),
                 RATEMAP_ERR_ARGUMENT);
}

Test(http_headers, the_longest_name_and_numbers_fit)
{
    char name[RATEMAP_NAME_MAX + 1] = "", expected[128];
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_decision decision;

    for (size_t length = 1; length <= RATEMAP_NAME_MAX; length++) {
        name[length - 1] = 'n';
        ratemap *map = open_text("[policy %s]\nalgorithm = concurrency\nlimit = 16000\n"
                                 "hold = 366d\nkeys = 1",
                                 name);

        ratemap_check_at(ratemap_find(map, name), "key", 3, 1, 0, &decision);
        ratemap_check_at(ratemap_find(map, name), "key", 3, 16000, 0, &decision);
        cr_assert_eq(ratemap_headers(&decision, headers, COUNT_OF(headers)), 6);
        snprintf(expected, sizeof expected, "\"%s\";q=16000;w=31622400;qu=\"concurrent-requests\"",
                 name);
        cr_expect_str_eq(headers[4].value, expected);
        snprintf(expected, sizeof expected, "\"%s\";r=15999;t=31622400", name);
        cr_expect_str_eq(headers[5].value, expected);
        clean_up();
    }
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
