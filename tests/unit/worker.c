/* The worker layer: its life cycle, its log, and a request from begin to end. */
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/worker_fixture.h"

TestSuite(worker, .fini = finish, .timeout = 120);

/* ---- Requests ---- */

Test(worker, a_route_admits_then_denies_with_a_status_headers_and_fields)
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

Test(worker, a_request_that_nothing_applies_to_allocates_nothing)
{
    create(0);
    cr_expect_null(by_routes(REQUEST(.target = "/other")));
    cr_expect_null(by_rule(&EVALUATED("", NULL, NULL)));
    cr_expect_eq(allocation_count, 0);
    cr_expect_str_eq(fields(NULL), "- - - - - - - - -");
    cr_expect_eq(ratemap_worker_end(NULL, 0), RATEMAP_OK);
}

Test(worker, an_exempt_client_has_a_route_but_no_headers)
{
    create(0);
    ratemap_worker_check *check = by_routes(REQUEST(.target = "/api", .peer = "10.0.0.1"));
    cr_expect_str_eq(fields(check), "EXEMPT api - - - - - - -");
    cr_expect_str_eq(header(check, 0, "RateLimit"), "");
}

Test(worker, a_cached_rule_gives_the_same_results_with_one_allocation_each)
{
    ratemap_worker_rule rule = RULE("two");

    create(0);
    cr_expect_str_eq(fields(by_rule(&rule)), "PASSED - two 192.0.2.7 ok 2 1 - 0.000");
    cr_expect_str_eq(fields(by_rule(&rule)), "PASSED - two 192.0.2.7 ok 2 0 - 0.000");
    cr_expect_eq(by_rule(&rule)->outcome, RATEMAP_OUTCOME_REJECTED);
    cr_expect_eq(allocation_count, 3);
}

Test(worker, a_key_is_quoted_unless_it_is_raw)
{
    create(0);
    cr_expect_str_eq(by_rule(&RULE_WITH("two", .key = TEXT("all")))->requests->key, "=all");
    ratemap_worker_rule raw = RULE_WITH("two", .key = TEXT("all"), .flags = RATEMAP_RULE_RAW_KEY);
    cr_expect_str_eq(by_rule(&raw)->requests->key, "all");
    raw.key.length = 0;
    cr_expect_eq(by_rule(&raw)->status, RATEMAP_ERR_KEY);
}

Test(worker, an_evaluated_cost_is_charged_and_an_empty_one_is_the_default)
{
    create(0);
    cr_expect_eq(by_rule(&EVALUATED("many", "k", "1e2"))->decision.remaining, 900);
    cr_expect_eq(by_rule(&EVALUATED("many", "k", ""))->decision.remaining, 899);
    cr_expect_str_eq(fields(by_rule(&EVALUATED("two", "k", "3"))),
                     "REJECTED - two k too-costly 2 2 - 0.000");
}

Test(worker, an_invalid_key_or_cost_gets_400_and_is_logged_each_time)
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

Test(worker, the_most_rules_with_the_longest_keys_are_checked_together)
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

Test(worker, a_missing_policy_is_logged_once_and_the_other_rules_apply)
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

Test(worker, the_fast_path_charges_the_same_key_as_the_slow_path)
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

Test(worker, the_fast_path_releases_permits_and_leaves_errors_to_the_slow_path)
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

Test(worker, a_skipped_rule_is_logged_even_if_the_caller_takes_errors)
{
    ratemap_worker_rule rules[] = {RULE("none"), RULE("two")};
    ratemap_worker_request request = {.rules = rules, .rule_count = 2};
    ratemap_error error;

    create(0);
    cr_expect_eq(begin(REQUEST(0), request, &error)->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(times_logged("there is no policy \"none\""), 1, "%s", logged);
}

Test(worker, a_destroyed_region_is_logged_even_if_reattaching_fails_for_another_reason)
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

Test(worker, a_rule_that_cannot_be_evaluated_is_skipped_without_a_log_line)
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

Test(worker, a_policy_that_is_removed_during_a_check_does_not_disable_the_other_rules)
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

Test(worker, a_dry_run_denial_passes_under_its_own_name)
{
    char buffer[RATEMAP_FIELD_SIZE];

    create(0);
    ratemap_worker_check *check = by_rule(&RULE("trial"));
    cr_expect_eq(check->http_status, 0);
    cr_expect_str_eq(ratemap_worker_field(check, RATEMAP_FIELD_STATUS, buffer).start,
                     "REJECTED_DRY_RUN");
}

Test(worker, a_delay_is_reported_and_headers_count_from_its_end)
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

Test(worker, ending_releases_a_permit_unless_it_is_kept)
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

Test(worker, a_refund_is_made_once_and_only_for_a_counted_charge)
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

Test(worker, invalid_arguments_and_a_failed_allocation_charge_nothing)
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

/* ---- Life cycle ---- */

Test(worker, a_bad_file_is_logged_once_and_retried_after_an_interval)
{
    create(0);
    write_policies("[policy broken]\n");
    cr_expect_eq(by_rule(&RULE("two"))->status, RATEMAP_ERR_CONFIG);
    skip_retry_interval();
    cr_expect_eq(by_rules(&RULE("two"), 1, RATEMAP_BEGIN_FAIL_CLOSED)->http_status, 503);
    cr_expect_gt(worker->next_open_ns, clock_steady(0) - NS_PER_MINUTE);

    write_policies(POLICIES);
    worker->next_open_ns = UINT64_MAX;
    cr_expect_eq(ratemap_worker_needs(worker, NULL), 0);
    cr_expect_eq(by_routes(REQUEST(0))->outcome, RATEMAP_OUTCOME_ERROR);
    skip_retry_interval();
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(times_logged("0:cannot open the limiter: "), 1);
    cr_expect_eq(times_logged("2:the limiter works again"), 1);
    cr_expect_eq(times_logged("\n"), 2, "%s", logged);
}

Test(worker, a_failure_that_is_reported_is_not_logged)
{
    ratemap_error error;

    create(0);
    write_policies("[policy broken]\n");
    cr_expect_eq(begin(REQUEST(0), (ratemap_worker_request){0}, &error)->status,
                 RATEMAP_ERR_CONFIG);
    cr_expect_not_null(strstr(error.message, "broken"));
    cr_expect_null(ratemap_worker_acquire(worker, &error));
    cr_expect_eq(error.code, RATEMAP_ERR_CONFIG);
    cr_expect_str_eq(logged, "");
}

Test(worker, a_bad_file_falls_back_to_the_live_policies)
{
    create(0);
    cr_assert_eq(ratemap_apply(NULL, file, NULL), RATEMAP_OK);
    write_policies("[policy broken]\n");
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_eq(times_logged("0:keeping the live policies: "), 1);
    ratemap_worker_start(worker);
    cr_expect_eq(times_logged("1:keeping the live policies: "), 1);
}

Test(worker, a_destroyed_region_is_not_created_again_but_is_reattached)
{
    ratemap_worker_rule rule = RULE("two");

    create(0);
    ratemap_worker_check *old = by_rule(&rule);
    ratemap_destroy(file, NULL);
    for (int i = 0; i < 3; i++, skip_retry_interval())
        cr_expect_eq(by_rule(&rule)->status, RATEMAP_ERR_DESTROYED);
    cr_expect_neq(access(scratch_path("region"), F_OK), 0);
    cr_expect_eq(times_logged("cannot check requests: "), 1, "%s", logged);

    ratemap_apply(NULL, file, NULL);
    cr_expect_eq(by_rule(&rule)->decision.remaining, 1);
    cr_expect_str_eq(fields(old), "PASSED - two 192.0.2.7 ok 2 1 - 0.000");
}

Test(worker, the_request_that_finds_the_region_destroyed_can_be_retried)
{
    create(RATEMAP_WORKER_RETRY);
    by_rule(&RULE("two"));
    replace_region();
    cr_expect_eq(by_routes(REQUEST(.target = "/api"))->outcome, RATEMAP_OUTCOME_PASSED);
    replace_region();
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
}

Test(worker, a_check_that_outlives_its_map_has_no_headers_and_ends_safely)
{
    ratemap_worker_rule rule = RULE("gate");

    create(RATEMAP_WORKER_CLOSE_EARLY | RATEMAP_WORKER_RECREATE);
    ratemap_worker_check *old = by_rule(&rule);
    ratemap_destroy(file, NULL);
    cr_expect_eq(by_rule(&rule)->outcome, RATEMAP_OUTCOME_ERROR);
    cr_expect_eq(by_rule(&rule)->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_str_eq(fields(old), "PASSED - - - - - - - -");
    cr_expect_str_eq(header(old, 0, "RateLimit"), "");
    end_request(old, RATEMAP_END_REFUND);
    cr_expect_eq(by_rule(&rule)->outcome, RATEMAP_OUTCOME_REJECTED);
}

Test(worker, a_reference_keeps_a_check_usable_after_the_worker_is_closed)
{
    create(RATEMAP_WORKER_CLOSE_EARLY);
    cr_expect_eq(ratemap_worker_needs(worker, NULL), RATEMAP_WORKER_NEEDS_OPEN);
    cr_assert_eq(ratemap_worker_prepare(worker, EVERYTHING, NULL), RATEMAP_OK);
    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    cr_expect_eq(ratemap_worker_needs(worker, ref), 0);

    ratemap_worker_request request = {.rules = &RULE("gate"), .rule_count = 1, .ref = ref};
    ratemap_worker_check *check = begin(REQUEST(0), request, NULL);
    ratemap_worker_close(ratemap_worker_retain(worker));
    ratemap_worker_close(worker);
    worker = NULL;
    cr_expect_str_eq(header(check, 0, "X-RateLimit-Limit"), "1");
    end_request(check, 0);
    cr_expect_eq(admitted_of(ratemap_find(ref->map, "gate"), "192.0.2.7", 2), 1);
    ratemap_worker_ref_release(ref);
}

Test(worker, finding_a_policy_explains_a_miss_and_notices_a_destroyed_region)
{
    ratemap_policy *policy;
    ratemap_error error;

    create(0);
    ratemap_worker_start(worker);
    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    cr_expect_eq(ratemap_worker_find(worker, ref, TEXT("two"), &policy, &error), RATEMAP_OK);
    ratemap_worker_describe_error(worker, ref, policy, RATEMAP_ERR_UNREACHABLE, &error);
    cr_expect_not_null(strstr(error.message, "limits.ini: policy \"two\": "));
    cr_expect_eq(ratemap_worker_find(worker, ref, TEXT("two\0"), &policy, &error),
                 RATEMAP_ERR_REMOVED);

    replace_region();
    cr_expect_eq(ratemap_worker_find(worker, ref, TEXT("new"), &policy, &error),
                 RATEMAP_ERR_DESTROYED);
    cr_expect_eq(ratemap_worker_needs(worker, ref),
                 RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_REF);
    ratemap_worker_ref_release(ref);
}

Test(worker, a_worker_that_is_given_only_a_map_never_reattaches)
{
    write_policies(POLICIES);
    create_with((ratemap_worker_options){.map = ratemap_open(file, NULL)});
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
    replace_region();
    for (int i = 0; i < 2; i++)
        cr_expect_eq(by_routes(REQUEST(0))->status, RATEMAP_ERR_DESTROYED);
}

Test(worker, a_reload_keeps_the_counts_of_a_private_region)
{
    create_with((ratemap_worker_options){.log = record});
    file = write_text("limits.ini", "[ratemap]\nregion = private\n" POLICIES);
    for (int remaining = 1; remaining >= 0; remaining--) {
        cr_assert_eq(ratemap_worker_reload(worker, file, NULL), RATEMAP_OK);
        cr_expect_eq(by_rule(&RULE("two"))->decision.remaining, remaining);
    }
    cr_assert_eq(ratemap_worker_reload(worker, NULL, NULL), RATEMAP_OK);
    cr_expect_eq(by_rule(&RULE("two"))->status, RATEMAP_ERR_NO_REGION);
}

Test(worker, a_failed_reload_drops_the_map_unless_it_is_to_be_kept)
{
    for (int keeps = 0; keeps <= 1; keeps++) {
        ratemap_worker_close(worker);
        create(keeps ? RATEMAP_WORKER_KEEP_MAP : 0);
        cr_assert_eq(ratemap_worker_reload(worker, file, &(ratemap_error){0}), RATEMAP_OK);
        cr_expect_eq(ratemap_worker_reload(worker, scratch_path("none"), NULL), RATEMAP_ERR_CONFIG);
        cr_expect_eq(by_rule(&RULE("many"))->status, keeps ? RATEMAP_OK : RATEMAP_ERR_CONFIG);
    }
    cr_expect_eq(times_logged("cannot open the limiter: "), 1);
    cr_expect_eq(times_logged("keeping the live policies: "), 1);
}

Test(worker, starting_replaces_a_map_that_was_destroyed_after_the_reload)
{
    create(0);
    ratemap_worker_reload(worker, file, NULL);
    replace_region();
    ratemap_worker_start(worker);
    cr_expect_eq(by_rule(&RULE("two"))->outcome, RATEMAP_OUTCOME_PASSED);
    cr_expect_str_eq(logged, "2:the limiter works again\n");
}

static atomic_bool is_race_over;
static atomic_int decided;

static void *check_until_told(void *rule)
{
    ratemap_http_request http = {.size = sizeof http};
    ratemap_worker_request request = {sizeof request, &http, rule, .rule_count = 1};
    ratemap_worker_check *check;

    while (!is_race_over && ratemap_worker_begin(worker, &request, &check, NULL) == RATEMAP_OK) {
        decided += check->has_decision;
        ratemap_worker_end(check, 0);
        free(check);
        usleep(20);
    }
    return NULL;
}

Test(worker, threads_that_share_a_rule_follow_each_new_region)
{
    ratemap_worker_rule rule = RULE("gate");
    pthread_t threads[4];

    write_policies(POLICIES);
    create_with((ratemap_worker_options){.policy_file = file});
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, check_until_told, &rule), 0);
    for (int round = 0; round < 5; round++) {
        for (decided = 0; decided < 50; usleep(1000))
            skip_retry_interval();
        replace_region();
    }
    is_race_over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

/* ---- Cluster policies ---- */

static const char *sync_refusal;

static const char *before_sync(void *context)
{
    (void)context;
    return sync_refusal;
}

/* Redis is a Unix socket in the test's folder that accepts connections and never answers. */
static int create_with_silent_redis(uint64_t flags)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    char text[512];

    snprintf(address.sun_path, sizeof address.sun_path, "%s", scratch_path("redis"));
    cr_assert(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    cr_assert(listen(listener, 16) == 0);
    snprintf(text, sizeof text,
             "[redis]\nurl = unix://%s\ntimeout = 2s\n"
             "[policy far]\nlimit = 9/h\nscope = cluster\nkeys = 64\n",
             address.sun_path);
    write_policies(text);
    queue = ratemap_log_queue_create();
    create_with((ratemap_worker_options){.policy_file = file,
                                         .flags = flags | RATEMAP_WORKER_SYNC_NOWAIT,
                                         .log = record,
                                         .queue = queue,
                                         .before_sync = before_sync});
    if (ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN, NULL) == RATEMAP_ERR_UNSUPPORTED)
        skip_test("the library was built without Redis");
    return listener;
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

Test(worker, a_syncer_that_cannot_start_is_logged_once_and_retried_until_stopped)
{
    int listener = create_with_silent_redis(0);
    ratemap_log_line line;

    sync_refusal = "no descriptors";
    for (int i = 0; i < 2; i++, skip_retry_interval()) {
        cr_expect_eq(ratemap_worker_needs(worker, NULL), RATEMAP_WORKER_NEEDS_SYNCER);
        cr_expect_eq(ratemap_worker_prepare(worker, EVERYTHING, NULL), RATEMAP_OK);
    }
    cr_expect_str_eq(logged, "0:cannot start a syncer: no descriptors\n");

    sync_refusal = NULL;
    ratemap_worker_start(worker);
    if (times_logged("\n") > 1)
        skip_test("the library was built without Redis");
    cr_expect_eq(ratemap_worker_needs(worker, NULL), 0);
    cr_assert(is_readable(ratemap_log_queue_fd(queue), 60000));
    cr_assert(ratemap_log_queue_next(queue, &line));
    cr_expect_eq(line.level, RATEMAP_LOG_SYNCER);
    close(listener);
    ratemap_worker_stop(worker);
    cr_expect_eq(ratemap_worker_needs(worker, NULL), 0);
}

Test(worker, a_pending_check_is_polled_to_a_result_or_cancelled_by_its_end)
{
    int listener = create_with_silent_redis(0);

    ratemap_worker_start(worker);
    if (logged[0])
        skip_test("the library was built without Redis");
    cr_assert(is_readable(listener, 60000));

    ratemap_worker_check *cancelled = by_rule(&RULE("far")), *check = by_rule(&RULE("far"));
    ratemap_worker_check *orphan = by_rule(&RULE("far"));
    cr_assert_str_eq(fields(check), "PENDING - - - - - - - -");
    cr_expect(check->needs_end && check->wait_ns > 0);
    end_request(cancelled, 0);
    cr_expect_eq(ratemap_worker_poll(cancelled, NULL), RATEMAP_OUTCOME_ERROR);
    cr_expect_eq(cancelled->status, RATEMAP_ERR_TICKET);

    close(listener);
    while (ratemap_worker_poll(check, NULL) == RATEMAP_OUTCOME_PENDING)
        usleep(1000);
    cr_expect(check->has_decision && check->decision.reason == RATEMAP_REASON_UNREACHABLE);
    ratemap_worker_reload(worker, NULL, NULL);
    cr_expect_eq(ratemap_worker_poll(orphan, NULL), RATEMAP_OUTCOME_ERROR);
    cr_expect_eq(orphan->status, RATEMAP_ERR_DESTROYED);
}

/* ---- The log queue ---- */

static size_t drain(ratemap_log_line *last)
{
    size_t count = 0;

    while (ratemap_log_queue_next(queue, last))
        count++;
    return count;
}

Test(worker, the_queue_escapes_lines_drops_repeats_and_signals_its_descriptor)
{
    ratemap_log_line line;

    queue = ratemap_log_queue_create();
    ratemap_log_queue_add_once(queue, "é\n");
    ratemap_log_queue_add_once(queue, "é\n");
    cr_expect(is_readable(ratemap_log_queue_fd(queue), 0));
    cr_expect_eq(drain(&line), 1);
    cr_expect_str_eq(line.message, "é\\x0a");
    cr_expect_not(is_readable(ratemap_log_queue_fd(queue), 0));

    create_with((ratemap_worker_options){.policy_file = scratch_path("none"), .queue = queue});
    for (int i = 0; i < 3; i++, skip_retry_interval())
        ratemap_worker_start(worker);
    cr_expect(is_readable(ratemap_log_queue_fd(queue), 0));
    cr_expect_eq(drain(&line), 1);
}

Test(worker, the_queue_bounds_its_lines_and_its_different_errors)
{
    ratemap_log_line line;
    char message[16];
    size_t total = 0;

    queue = ratemap_log_queue_create();
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < (round == 0 ? 100 : 60 * (round + 1)); i++) {
            snprintf(message, sizeof message, "%d", i);
            ratemap_log_queue_add_once(queue, message);
        }
        total += drain(&line);
        cr_expect(round > 0 || total == 64);
    }
    cr_expect_eq(total, 257);
    cr_expect_not_null(strstr(line.message, "too many different failures"));
}

Test(worker, a_forked_child_starts_with_an_empty_queue)
{
    ratemap_log_line line;
    int status;

    queue = ratemap_log_queue_create();
    ratemap_log_queue_add_once(queue, "failure");
    pid_t child = fork();
    if (child == 0) {
        size_t inherited = drain(&line);
        ratemap_log_queue_add_once(queue, "failure");
        _exit(inherited != 0 || drain(&line) != 1);
    }
    cr_expect(waitpid(child, &status, 0) == child && status == 0);
    cr_expect_eq(drain(&line), 1);
}

/* ---- Decision helpers ---- */

Test(worker, a_cost_is_a_decimal_number_of_any_length)
{
    const ratemap_text invalid[] = {TEXT(""),      TEXT("-1"),  TEXT(" 1"),
                                    TEXT("1\0"),   TEXT("nan"), TEXT("0x1"),
                                    TEXT("1e999"), TEXT("1e"),  {NULL, 1}};
    char digits[200];
    double cost;

    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        cr_expect_not(ratemap_parse_cost(invalid[i], &cost), "%zu", i);
    cr_expect(ratemap_parse_cost((ratemap_text){"2.55", 3}, &cost) && cost == 2.5);
    cr_expect(ratemap_parse_cost(TEXT("1e-999"), &cost) && cost > 0);
    memset(digits, '0', sizeof digits);
    digits[sizeof digits - 1] = '7';
    cr_expect(ratemap_parse_cost((ratemap_text){digits, sizeof digits}, &cost) && cost == 7);
}

Test(worker, a_permit_that_appears_twice_is_renewed_and_released_once)
{
    ratemap_policy *policy = open_policy("algorithm = concurrency\nlimit = 4\nhold = 1h");
    ratemap_request requests[] = {request_for(policy, "a", 1), request_for(policy, "b", 3),
                                  request_for(policy, "a", 1)};
    ratemap_decision out, each[3];

    cr_assert_eq(ratemap_check_all(requests, 3, &out, each), RATEMAP_OK);
    cr_expect_eq(ratemap_decision_source(&out, each, 3), 1);
    cr_expect_eq(ratemap_permit_count(each, 3), 2);
    cr_expect_eq(ratemap_renew_all(each, 3), RATEMAP_OK);
    cr_expect_eq(ratemap_release_all(each, 3), RATEMAP_OK);
    cr_expect_eq(ratemap_release_all(each, 3), RATEMAP_DENIED);
    cr_expect_eq(ratemap_renew_all(each, 0), RATEMAP_DENIED);
}

Test(worker, waiting_sleeps_for_the_delay_and_ages_the_decision)
{
    ratemap_decision decision = {.delay_ns = NS_PER_MS, .reset_after_ns = 3 * NS_PER_MS};
    uint64_t earliest_ns = clock_steady(NS_PER_MS);

    ratemap_decision_wait(&decision);
    cr_expect_geq(clock_steady(0), earliest_ns);
    ratemap_decision_age(&decision, -1);
    cr_expect(decision.reset_after_ns == 2 * NS_PER_MS && decision.more_after_ns == 0);
}
