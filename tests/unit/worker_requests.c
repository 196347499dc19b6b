/* A request in a worker, from begin to end. */
#include <arpa/inet.h>
#include <unistd.h>

#include "support/worker_fixture.h"

TestSuite(worker_requests, .fini = finish, .timeout = 120);

Test(worker_requests, a_route_admits_then_denies_with_a_status_headers_and_fields)
{
    struct request_spec spec = {.target = "/api", .headers = {"x-key: alice"}};

    create(0);
    ratemap_worker_check *check = by_routes(spec);
    cr_expect_str_eq(fields(check), "PASSED api two alice ok 2 1 - 0.000");
    cr_expect(check->http_status == 0 && !check->needs_end && check->count == 2);
    by_routes(spec);
    check = by_routes(spec);
    cr_expect_str_eq(fields(check), "REJECTED api two alice limit 2 0 3600 0.000");
    cr_expect_eq(check->http_status, 429);
    cr_expect_str_eq(header(check, 600 * NS_PER_SECOND, "Retry-After"), "3600");
    cr_expect_eq(begin(spec, (ratemap_worker_request){.denial_status = 503}, NULL)->http_status,
                 503);
    cr_expect_str_eq(logged, "");
}

Test(worker_requests, a_request_that_nothing_applies_to_allocates_nothing)
{
    create(0);
    cr_expect_null(by_routes(REQUEST(.target = "/other")));
    cr_expect_null(by_rule(&EVALUATED("", NULL, NULL)));
    cr_expect_eq(allocation_count, 0);
    cr_expect_str_eq(fields(NULL), "- - - - - - - - -");
    cr_expect_eq(ratemap_worker_end(NULL, 0), RATEMAP_OK);
}

Test(worker_requests, an_exempt_client_has_a_route_but_no_headers)
{
    create(0);
    ratemap_worker_check *check = by_routes(REQUEST(.target = "/api", .peer = "10.0.0.1"));
    cr_expect_str_eq(fields(check), "EXEMPT api - - - - - - -");
    cr_expect_str_eq(header(check, 0, "RateLimit"), "");
}

Test(worker_requests, a_cached_rule_gives_the_same_results_with_one_allocation_each)
{
    ratemap_worker_rule rule = RULE("two");

    create(0);
    cr_expect_str_eq(fields(by_rule(&rule)), "PASSED - two 192.0.2.7 ok 2 1 - 0.000");
    cr_expect_str_eq(fields(by_rule(&rule)), "PASSED - two 192.0.2.7 ok 2 0 - 0.000");
    cr_expect_eq(by_rule(&rule)->outcome, RATEMAP_OUTCOME_REJECTED);
    cr_expect_eq(allocation_count, 3);
}

Test(worker_requests, a_key_is_quoted_unless_it_is_raw)
{
    create(0);
    cr_expect_str_eq(by_rule(&RULE_WITH("two", .key = TEXT("all")))->requests->key, "=all");
    ratemap_worker_rule raw = RULE_WITH("two", .key = TEXT("all"), .flags = RATEMAP_RULE_RAW_KEY);
    cr_expect_str_eq(by_rule(&raw)->requests->key, "all");
    raw.key.length = 0;
    cr_expect_eq(by_rule(&raw)->status, RATEMAP_ERR_KEY);
}

Test(worker_requests, an_evaluated_cost_is_charged_and_an_empty_one_is_the_default)
{
    create(0);
    cr_expect_eq(by_rule(&EVALUATED("many", "k", "1e2"))->decision.remaining, 900);
    cr_expect_eq(by_rule(&EVALUATED("many", "k", ""))->decision.remaining, 899);
    cr_expect_str_eq(fields(by_rule(&EVALUATED("two", "k", "3"))),
                     "REJECTED - two k too-costly 2 2 - 0.000");
}

Test(worker_requests, an_invalid_key_or_cost_gets_400_and_is_logged_each_time)
{
    static char long_key[RATEMAP_KEY_MAX + 2];

    create(0);
    memset(long_key, 'k', RATEMAP_KEY_MAX + 1);
    cr_expect_eq(by_rule(&EVALUATED("two", long_key, ""))->http_status, 400);
    cr_expect_eq(by_rule(&EVALUATED("two", "k", "-1"))->status, RATEMAP_ERR_COST);
    cr_expect_str_eq(
        fields(by_routes(REQUEST(.target = "/api", .headers = {"x-key: a", "x-key: b"}))),
        "INVALID - - - - - - - -");
    cr_expect_eq(times_logged("3:invalid request: "), 3, "%s", logged);
}

Test(worker_requests, the_most_rules_with_the_longest_keys_are_checked_together)
{
    static ratemap_worker_rule rules[RATEMAP_REQUESTS_MAX];
    static char key[RATEMAP_KEY_MAX];

    create(0);
    memset(key, 'k', sizeof key);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        rules[i] = RULE_WITH("many", .key = {key, sizeof key});
    ratemap_worker_check *check = by_rules(rules, COUNT_OF(rules), 0);
    cr_expect_eq(check->decision.remaining, 1000 - RATEMAP_REQUESTS_MAX);
    cr_expect_arr_eq(check->requests[RATEMAP_REQUESTS_MAX - 1].key, key, sizeof key);
}

Test(worker_requests, a_missing_policy_is_logged_once_and_the_other_rules_apply)
{
    ratemap_worker_rule rules[] = {RULE_WITH("no\nne", .origin = "site.conf:7"), RULE("two")};

    create(0);
    cr_expect_eq(by_rules(rules, 2, 0)->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(by_rules(rules, 2, RATEMAP_BEGIN_FAIL_CLOSED)->http_status, 503);
    ratemap_worker_check *check = by_rule(rules);
    cr_expect(check->outcome == RATEMAP_OUTCOME_ERROR && check->http_status == 0);
    cr_expect_eq(times_logged("\n"), 1);
    cr_expect_eq(times_logged("0:site.conf:7: "), 1);
    cr_expect_eq(times_logged("there is no policy \"no\\x0ane\""), 1, "%s", logged);
}

/* A rule's first request takes the slow path, and later ones with a `peer` take the fast path. */
static ratemap_worker_check *from_peer(const void *peer, ratemap_worker_rule *rule)
{
    ratemap_http_request http = {sizeof http, .peer = peer};
    ratemap_worker_request request = {sizeof request,      &http, rule, 1, .evaluate = evaluate,
                                      .allocate = allocate};
    ratemap_worker_check *check;

    cr_assert_eq(ratemap_worker_begin(worker, &request, &check, NULL), RATEMAP_OK);
    return check;
}

Test(worker_requests, the_fast_path_charges_the_same_key_as_the_slow_path)
{
    struct sockaddr_in v4 = {AF_INET, .sin_addr.s_addr = inet_addr("192.168.100.200")};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    const struct {
        const void *peer;
        const char *value, *key;
    } cases[] = {{&v4, "", "192.168.100.200"},
                 {&v6, "", "2001:1db8:1111:2222::/64"},
                 {&v4, "alice", "alice"},
                 {&v4, "10.0.0.1", "=10.0.0.1"}};

    inet_pton(AF_INET6, "2001:1db8:1111:2222::7", &v6.sin6_addr);
    create(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *parts[] = {NULL, cases[i].value};
        ratemap_worker_rule rule = RULE_WITH("two", .flags = RATEMAP_RULE_KEY, .data = parts);

        for (int request = 0; request < 3; request++) {
            ratemap_worker_check *check = from_peer(cases[i].peer, &rule);
            cr_expect_str_eq(check->requests[0].key, cases[i].key);
            cr_expect_eq(check->http_status, request < 2 ? 0 : 429);
            cr_expect(check->has_headers && !check->needs_end);
        }
    }
}

Test(worker_requests, the_fast_path_releases_permits_and_leaves_errors_to_the_slow_path)
{
    static char too_long[RATEMAP_KEY_MAX + 1];
    struct sockaddr_in peer = {.sin_family = AF_INET};
    const char *parts[] = {NULL, "alice"};
    ratemap_worker_rule rule = RULE_WITH("gate", .flags = RATEMAP_RULE_KEY, .data = parts);

    create(0);
    for (int request = 0; request < 3; request++) {
        ratemap_worker_check *check = from_peer(&peer, &rule);
        cr_expect(check->outcome == RATEMAP_OUTCOME_PASSED && check->needs_end);
        cr_expect_eq(from_peer(&peer, &rule)->outcome, RATEMAP_OUTCOME_REJECTED);
        ratemap_worker_end(check, 0);
    }

    /* The value fits in a key, but not with the "=" that it needs in front. */
    parts[1] = memset(too_long, '=', RATEMAP_KEY_MAX);
    cr_expect_eq(from_peer(&peer, &rule)->http_status, 400);
    parts[1] = "alice";
    cr_assert_eq(ratemap_destroy(file, NULL), RATEMAP_OK);
    cr_expect_eq(from_peer(&peer, &rule)->status, RATEMAP_ERR_DESTROYED);
}

Test(worker_requests, a_skipped_rule_is_logged_even_if_the_caller_takes_errors)
{
    ratemap_worker_rule rules[] = {RULE("none"), RULE("two")};
    ratemap_worker_request request = {.rules = rules, .rule_count = 2};
    ratemap_error error;

    create(0);
    cr_expect_eq(begin(REQUEST(0), request, &error)->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(times_logged("there is no policy \"none\""), 1, "%s", logged);
}

Test(worker_requests, a_destroyed_region_is_logged_even_if_reattaching_fails_for_another_reason)
{
    create(RATEMAP_WORKER_RETRY);
    cr_assert_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
    cr_assert_eq(ratemap_destroy(file, NULL), RATEMAP_OK);
    cr_assert_eq(unlink(file), 0);
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_ERROR);
    cr_expect_eq(times_logged("0:cannot open the limiter: "), 1, "%s", logged);
    cr_expect_eq(times_logged("0:cannot check requests: "), 1, "%s", logged);
    cr_expect_eq(times_logged("the region was destroyed"), 1, "%s", logged);
}

Test(worker_requests, a_rule_that_cannot_be_evaluated_is_skipped_without_a_log_line)
{
    ratemap_worker_rule rules[] = {EVALUATED(NULL, "", ""), EVALUATED("two", NULL, ""),
                                   EVALUATED("two", "", NULL), RULE("many")};

    create(0);
    cr_expect_eq(by_rules(rules, 4, 0)->count, 1);
    cr_expect_eq(by_rules(rules, 3, 0)->outcome, RATEMAP_OUTCOME_ERROR);
    cr_expect_str_eq(logged, "");
}

static bool remove_two(void *context, const ratemap_worker_rule *rule, unsigned part,
                       ratemap_text *value)
{
    (void)context, (void)rule, (void)part;
    write_policies("[policy many]\nalgorithm = sliding-log\nlimit = 1000/h\nkeys = 64\n");
    *value = TEXT("k");
    return ratemap_apply(NULL, file, NULL) == RATEMAP_OK;
}

Test(worker_requests, a_policy_that_is_removed_during_a_check_does_not_disable_the_other_rules)
{
    ratemap_worker_rule rules[] = {RULE("two"), RULE_WITH("many", .flags = RATEMAP_RULE_KEY)};
    ratemap_http_request http = {.size = sizeof http};
    ratemap_worker_request request = {sizeof request, &http, rules, 2, .evaluate = remove_two};
    ratemap_worker_check *check;

    create(0);
    cr_assert_eq(ratemap_worker_begin(worker, &request, &check, NULL), RATEMAP_OK);
    cr_expect_str_eq(fields(check), "PASSED - many k ok 1000 999 - 0.000");
    free(check);
}

Test(worker_requests, a_dry_run_denial_passes_under_its_own_name)
{
    char buffer[RATEMAP_FIELD_SIZE];

    create(0);
    ratemap_worker_check *check = by_rule(&RULE("trial"));
    cr_expect_eq(check->http_status, 0);
    cr_expect_str_eq(ratemap_worker_field(check, RATEMAP_FIELD_STATUS, buffer).start,
                     "REJECTED_DRY_RUN");
}

Test(worker_requests, a_delay_is_reported_and_headers_count_from_its_end)
{
    char buffer[RATEMAP_FIELD_SIZE];

    create(0);
    by_rule(&RULE("spaced"));
    ratemap_worker_check *check = by_rule(&RULE("spaced"));
    cr_expect_eq(check->outcome, RATEMAP_OUTCOME_DELAYED);
    cr_expect(check->wait_ns > 0 && check->wait_ns == check->decision.delay_ns);
    cr_expect_eq(ratemap_worker_poll(check, NULL), RATEMAP_OUTCOME_DELAYED);
    cr_expect_null(strstr(header(check, 0, "RateLimit"), "t=0"));
    cr_expect_not_null(strstr(header(check, NS_PER_HOUR, "RateLimit"), "t=0"));
    check->decision.delay_ns = 12 * NS_PER_SECOND + 1;
    cr_expect_str_eq(ratemap_worker_field(check, RATEMAP_FIELD_DELAY, buffer).start, "12.001");
}

Test(worker_requests, ending_releases_a_permit_unless_it_is_kept)
{
    ratemap_worker_rule rules[] = {RULE("many"), RULE("gate")};

    create(0);
    ratemap_worker_check *first = by_rules(rules, 2, 0);
    cr_expect(first->needs_end);
    cr_expect_eq(by_rule(&rules[1])->outcome, RATEMAP_OUTCOME_REJECTED);
    ratemap_worker_end(first, 0);

    ratemap_worker_check *second = by_rule(&rules[1]);
    cr_expect_eq(second->outcome, RATEMAP_OUTCOME_PASSED);
    end_request(second, RATEMAP_END_KEEP_PERMITS);
    end_request(second, 0);
    end_request(first, 0);
    cr_expect_eq(by_rule(&rules[1])->outcome, RATEMAP_OUTCOME_REJECTED);
}

Test(worker_requests, a_refund_is_made_once_and_only_for_a_counted_charge)
{
    ratemap_worker_rule rules[] = {RULE("many"), RULE("two"), RULE("gate")};

    create(0);
    by_rules(rules, 2, 0);
    ratemap_worker_check *check = by_rules(rules, 3, 0);
    end_request(by_rules(rules, 2, 0), RATEMAP_END_REFUND); /* denied */
    end_request(check, RATEMAP_END_REFUND);
    end_request(check, RATEMAP_END_REFUND);
    cr_expect_eq(by_rule(rules)->decision.remaining, 998);
}

static void *fail_to_allocate(void *context, size_t size)
{
    (void)context, (void)size;
    return NULL;
}

Test(worker_requests, invalid_arguments_and_a_failed_allocation_charge_nothing)
{
    ratemap_worker_rule rule = RULE("two"), unknown = RULE_WITH("two", .flags = 16);
    ratemap_worker_rule evaluated = EVALUATED("two", "", "");
    ratemap_http_request http = request_of(&REQUEST(0));
    size_t size = sizeof(ratemap_worker_request);
    ratemap_worker_request invalid[] = {
        {.size = size - 8, .http = &http},
        {.size = size},
        {size, &http, .flags = 4},
        {size, &http, &rule, .rule_count = RATEMAP_REQUESTS_MAX + 1},
        {size, &http, &unknown, .rule_count = 1},
        {size, &http, &evaluated, .rule_count = 1},
    };
    ratemap_worker_request starved = {size, &http, &rule, 1, .allocate = fail_to_allocate};
    ratemap_worker_check *check;
    ratemap_error error;

    create(0);
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        cr_expect_eq(ratemap_worker_begin(worker, &invalid[i], &check, NULL), RATEMAP_ERR_ARGUMENT);
        cr_expect_null(check);
    }
    cr_expect_eq(ratemap_worker_begin(worker, &starved, &check, &error), RATEMAP_ERR_MEMORY);
    cr_expect_eq(error.code, RATEMAP_ERR_MEMORY);
    check = by_rule(&rule);
    cr_expect_eq(check->decision.remaining, 1);
    cr_expect_eq(ratemap_worker_end(check, 4), RATEMAP_ERR_ARGUMENT);
    cr_expect_null(ratemap_worker_create(NULL));
    cr_expect_null(ratemap_worker_create(
        &(ratemap_worker_options){.size = sizeof(ratemap_worker_options), .flags = 32}));
}
