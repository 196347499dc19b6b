/* A worker's life cycle: opening, reattaching, reloading, and starting the syncer. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "cluster/lease/key_digest.h"
#include "support/worker_fixture.h"

TestSuite(worker, .fini = finish, .timeout = 120);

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
static int create_with_silent_redis(void)
{
    if (!key_digest_is_available)
        skip_test("the library was built without Redis");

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
                                         .flags = RATEMAP_WORKER_SYNC_NOWAIT,
                                         .log = record,
                                         .queue = queue,
                                         .before_sync = before_sync});
    cr_assert_eq(ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN, NULL), RATEMAP_OK);
    return listener;
}

Test(worker, a_syncer_that_cannot_start_is_logged_once_and_retried_until_stopped)
{
    int listener = create_with_silent_redis();
    ratemap_log_line line;

    sync_refusal = "no descriptors";
    for (int i = 0; i < 2; i++, skip_retry_interval()) {
        cr_expect_eq(ratemap_worker_needs(worker, NULL), RATEMAP_WORKER_NEEDS_SYNCER);
        cr_expect_eq(ratemap_worker_prepare(worker, EVERYTHING, NULL), RATEMAP_OK);
    }
    cr_expect_str_eq(logged, "0:cannot start a syncer: no descriptors\n");

    sync_refusal = NULL;
    ratemap_worker_start(worker);
    cr_assert_eq(times_logged("\n"), 1, "%s", logged);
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
    int listener = create_with_silent_redis();

    ratemap_worker_start(worker);
    cr_assert_str_eq(logged, "");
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
