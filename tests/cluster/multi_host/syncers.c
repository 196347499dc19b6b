/* The syncer's life cycle: starting, stopping, leader election and failover. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cluster/multi_host/load_generator.h"
#include "cluster/syncer/syncer_context.h"
#include "support/race.h"

DEPLOYMENT_SUITE(syncers);

#define POLICY WINDOW(1000)

static uint64_t term_of(const ratemap *map)
{
    return shared_load(&map->region.header->leader_state.leadership.tag);
}

static long long connections_to(const struct test_redis *redis)
{
    return test_redis_info(redis, "connected_clients:") - 1;
}

Test(syncers, only_the_leader_connects_to_redis)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, POLICY);

    start_syncer(deployment.maps[0]);
    start_syncer(deployment.maps[0]);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 1100), 1000);
    AWAIT(connections_to(deployment.redis) == 1);
}

Test(syncers, a_graceful_stop_returns_the_leases_and_hands_over_to_a_standby)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, POLICY "lease = 50");

    start_syncer(deployment.maps[0]);
    cr_assert(check(deployment.p[0], "key", 1).allowed);
    end_syncer(deployment.syncers[0], SIGTERM);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 1);
    AWAIT(sync_stats_of(deployment.maps[0]).is_reachable);
    cr_expect_eq(admitted_of(deployment.p[0], "key", 1100), 999);
}

Test(syncers, a_check_between_two_leaders_waits_for_the_standby)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(1000));
    ratemap_request request = request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT);
    ratemap_decision decision;
    pid_t standby = start_syncer(deployment.maps[0]);

    pause_syncer(standby);
    end_syncer(deployment.syncers[0], SIGTERM);
    cr_assert(!sync_stats_of(deployment.maps[0]).has_syncer);

    /* A slow machine could have let the paused standby's heartbeat expire. */
    struct region *region = &deployment.maps[0]->region;
    cr_assert_neq(shared_load(&region->header->leader_state.standby_ns), 0);
    standby_heartbeat(&region->header->leader_state, clock_now(&region->clock));
    cr_assert_eq(ratemap_check_all(&request, 1, &decision, NULL), RATEMAP_PENDING);
    kill(standby, SIGCONT);
    cr_expect_eq(poll_until_decided(decision, NULL).reason, RATEMAP_REASON_OK);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 1);
}

Test(syncers, only_one_check_waits_for_a_standby_that_has_died)
{
    struct deployment deployment = deployment_start(1, "timeout = 20ms", UNLEASED(1000));
    ratemap_request request = request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT);
    ratemap_decision decision;

    end_syncer(start_syncer(deployment.maps[0]), SIGKILL);
    end_syncer(deployment.syncers[0], SIGTERM);
    cr_expect_eq(check(deployment.p[0], "key", 1).reason, RATEMAP_REASON_UNREACHABLE);
    cr_expect_eq(ratemap_check_all(&request, 1, &decision, NULL), RATEMAP_OK);
    cr_expect_eq(decision.reason, RATEMAP_REASON_UNREACHABLE);
}

/* Redis is paused, so the leader has a call in flight for as long as it is stopping. */
Test(syncers, a_stopping_leader_leaves_new_requests_to_the_standby)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    static uint64_t serials[MAILBOX_CELLS];
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(1000));
    ratemap *map = deployment.maps[0];
    ratemap_decision decisions[COUNT_OF(keys)];
    size_t sent = 0;

    start_syncer(map);
    test_redis_pause(deployment.redis);
    do {
        cr_assert_lt(sent, COUNT_OF(keys), "the leader has taken every request");
        ratemap_request request = request_with_flags(deployment.p[0], keys[sent], RATEMAP_NOWAIT);
        cr_assert_eq(ratemap_check_all(&request, 1, &decisions[sent++], NULL), RATEMAP_PENDING);
        pause_ms(30);
        if (sent == 1)
            kill(deployment.syncers[0], SIGTERM);
    } while (mailbox_list(&map->mailbox, term_of(map), true, serials) == 0);

    test_redis_resume(deployment.redis);
    for (size_t i = 0; i < sent; i++) {
        cr_expect_eq(poll_until_decided(decisions[i], NULL).reason, RATEMAP_REASON_OK);
        cr_expect_eq(used_in_redis(deployment.redis, keys[i]), 1);
    }
}

static void stop_leaders_under_load(const char *policy)
{
    struct deployment deployment = deployment_start(HOSTS, LONG_TIMEOUT, policy);
    struct load *load = load_start(&deployment, 1, 0, NO_BUDGET, 0);

    for (int round = 0; round < 3 * HOSTS; round++) {
        int host = round % HOSTS;
        pid_t standby = start_syncer(deployment.maps[host]);
        uint64_t term = term_of(deployment.maps[host]);

        end_syncer(deployment.syncers[host], SIGTERM);
        deployment.syncers[host] = standby;
        AWAIT(term_of(deployment.maps[host]) > term);
    }
    load_stop(load);
    for (int host = 0; host < HOSTS; host++)
        end_syncer(deployment.syncers[host], SIGTERM);
    cr_expect_eq(load->fallback_admitted + load->fallback_denied, 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), (double)load->admitted);
}

Test(syncers, graceful_stops_under_load_cause_no_fallback_and_lose_no_count)
{
    stop_leaders_under_load(UNLEASED(10000000));
}

Test(syncers, graceful_stops_under_load_return_every_unused_token)
{
    stop_leaders_under_load(WINDOW(10000000) "lease = 5");
}

Test(syncers, credit_whose_notice_was_lost_is_reported_by_the_next_leader)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, POLICY "overdraft = 5");
    struct mailbox_area *area = deployment.maps[0]->mailbox.area;
    ratemap_decision decision;

    do {
        AWAIT(sync_stats_of(deployment.maps[0]).is_reachable);
        pause_syncer(deployment.syncers[0]);
        decision = check(deployment.p[0], "key", 3);
    } while (decision.reason != RATEMAP_REASON_OK && kill(deployment.syncers[0], SIGCONT) == 0);
    end_syncer(deployment.syncers[0], SIGKILL);
    memset(area->cells, 0, sizeof area->cells);

    start_syncer(deployment.maps[0]);
    AWAIT(used_in_redis(deployment.redis, "key") > 0 && stats_of(deployment.p[0]).live_keys == 0);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 3);
}

/* A paused syncer resumes with replies for keys that another syncer has taken over. */
Test(syncers, pausing_syncers_in_turn_creates_no_tokens)
{
    struct deployment deployment = deployment_start(
        HOSTS, "timeout = 200ms", WINDOW(150) "lease = 2\noverdraft = 2\non_unreachable = deny");
    pid_t standbys[HOSTS];

    for (int host = 0; host < HOSTS; host++)
        standbys[host] = start_syncer(deployment.maps[host]);
    struct load *load = load_start(&deployment, 10, 500, 0, 0);
    for (int round = 0; round < 4 || term_of(deployment.maps[0]) <= 2; round++) {
        const pid_t *paused = round % 2 ? standbys : deployment.syncers;
        uint64_t term = term_of(deployment.maps[0]);

        load->budget += 600;
        AWAIT(load->done >= load->budget - 300);
        for (int host = 0; host < HOSTS; host++)
            kill(paused[host], SIGSTOP);
        /* If the standby was paused, there is no new term. */
        uint64_t enough_ns = clock_steady(0) + NS_PER_SECOND;
        AWAIT(sync_stats_of(deployment.maps[0]).is_reachable &&
              (term_of(deployment.maps[0]) > term || clock_steady(0) > enough_ns));
        for (int host = 0; host < HOSTS; host++)
            kill(paused[host], SIGCONT);
    }
    load_run_checks(load, 3000);
    AWAIT((load_run_checks(load, 100), load->admitted > 1000));
    load_stop(load);
    cr_expect_leq(load->admitted, (uint64_t)10 * (150 + HOSTS * 2), "%d", (int)load->admitted);
}

static void append_report(const char *message, void *reports)
{
    snprintf((char *)reports + strlen(reports), 200, "%s\n", message);
}

static int64_t close_in_child(void *map, int index)
{
    (void)index;
    ratemap_close(map);
    return 0;
}

Test(syncers, a_syncer_starts_once_logs_and_is_not_stopped_by_a_forked_child)
{
    static char reports[8192];
    struct test_redis *redis = test_redis_start(NULL);
    ratemap *map = open_text(
        "[redis]\nurl = %s\n" LONG_TIMEOUT "\n[policy p]\nscope = cluster\n" POLICY, redis->url);
    ratemap_sync_options options = {sizeof options, append_report, reports, 0};

    cr_assert_eq(ratemap_sync_start(map, &options, NULL), RATEMAP_OK);
    cr_assert_eq(ratemap_sync_start(map, NULL, NULL), RATEMAP_OK);
    cr_expect_eq(check(ratemap_find(map, "p"), "key", 1).reason, RATEMAP_REASON_OK);
    cr_expect_eq(in_child(close_in_child, map), 0);
    cr_expect_eq(check(ratemap_find(map, "p"), "other", 1).reason, RATEMAP_REASON_OK);
    cr_expect_eq(sync_stats_of(map).reconnects, 0);

    ratemap_sync_stop(map);
    ratemap_sync_stop(map);
    cr_expect(!sync_stats_of(map).has_syncer);
    cr_expect(strstr(reports, "syncing region private\n") == reports &&
                  strstr(reports, "\nno longer syncing\n"),
              "%s", reports);
}

static void *start_and_stop(void *map)
{
    for (int i = 0; i < 20; i++) {
        if (ratemap_sync_start(map, NULL, NULL) != RATEMAP_OK)
            return NULL;
        ratemap_sync_stop(map);
    }
    return map;
}

Test(syncers, several_threads_may_start_and_stop_a_syncer_concurrently)
{
    struct test_redis *redis = test_redis_start(NULL);
    ratemap *map = open_text(
        "[redis]\nurl = %s\n" LONG_TIMEOUT "\n[policy p]\nscope = cluster\n" POLICY, redis->url);
    pthread_t threads[4];
    void *result;

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, start_and_stop, map), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_expect(pthread_join(threads[i], &result) == 0 && result == map);
    cr_expect(!sync_stats_of(map).has_syncer);
    AWAIT(connections_to(redis) == 0);
}

Test(syncers, a_syncer_without_a_redis_section_logs_it_and_does_not_lead)
{
    static char reports[8192];
    ratemap *plain =
        open_text("[ratemap]\nregion = %s\n[policy h]\nlimit = 1/s", scratch_path("region"));
    ratemap_sync_options options = {sizeof options, append_report, reports, 0};
    ratemap_error error;

    open_text(
        "[ratemap]\nregion = %s\n[redis]\nurl = unix://%s\n[policy p]\nscope = cluster\n" POLICY,
        scratch_path("region"), scratch_path("none"));
    cr_assert_eq(ratemap_sync_start(plain, &options, NULL), RATEMAP_OK);
    cr_expect(!sync_stats_of(plain).has_syncer);
    ratemap_sync_stop(plain);
    cr_expect_str_eq(reports, "cannot sync: the region has cluster policies, but this process's "
                              "policy file has no [redis] section; add one\n");

    cr_expect_eq(ratemap_sync_start(NULL, NULL, &error), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_sync_start(plain, &(ratemap_sync_options){0}, NULL), RATEMAP_ERR_ARGUMENT);
}

Test(syncers, a_process_with_a_cluster_policy_wants_a_syncer_until_it_starts_one)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, "limit = 10/s");
    ratemap_sync_options options = {sizeof options, .flags = RATEMAP_SYNC_NOWAIT << 1};
    ratemap *map = deployment.maps[0];
    int status;

    cr_expect_not(ratemap_sync_is_wanted(open_text("[policy p]\nlimit = 1/s")));
    cr_expect_eq(ratemap_sync_start(map, &options, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect(ratemap_sync_is_wanted(map));

    options.flags = RATEMAP_SYNC_NOWAIT;
    cr_assert_eq(ratemap_sync_start(map, &options, NULL), RATEMAP_OK);
    cr_expect_not(ratemap_sync_is_wanted(map));
    /* Do not fork while a thread is starting. */
    AWAIT(shared_load(&map->syncer_stage) == SYNCER_READY);

    pid_t child = fork();
    if (child == 0)
        _exit(ratemap_sync_is_wanted(map));
    cr_expect(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1);
    ratemap_sync_stop(map);
    cr_expect(ratemap_sync_is_wanted(map));
}

Test(syncers, the_first_check_after_a_start_without_waiting_is_decided_in_redis)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, POLICY);
    ratemap_sync_options options = {sizeof options, .flags = RATEMAP_SYNC_NOWAIT};

    end_syncer(deployment.syncers[0], SIGTERM);
    for (int round = 0; round < 20; round++) {
        char key[16];

        snprintf(key, sizeof key, "key %d", round);
        cr_assert_eq(ratemap_sync_start(deployment.maps[0], &options, NULL), RATEMAP_OK);
        cr_assert_eq(check(deployment.p[0], key, 1).reason, RATEMAP_REASON_OK, "round %d", round);
        ratemap_sync_stop(deployment.maps[0]);
    }
}
