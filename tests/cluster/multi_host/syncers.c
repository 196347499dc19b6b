#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cluster/multi_host/load_generator.h"
#include "handle/map.h"
#include "support/race.h"

SITE_SUITE(syncers);

#define POLICY WINDOW(1000)

static uint64_t term_of(const ratemap *map)
{
    return shared_load(&map->region.header->leader_state.post.tag);
}

static long long connections_to(const struct test_redis *redis)
{
    return test_redis_info(redis, "connected_clients:") - 1;
}

Test(syncers, one_of_several_works_on_one_connection)
{
    struct site site = site_start(1, PATIENT, POLICY);

    start_syncer(site.maps[0]);
    start_syncer(site.maps[0]);
    cr_expect_eq(admitted_of(site.p[0], "key", 1100), 1000);
    AWAIT(connections_to(site.redis) == 1);
}

Test(syncers, one_that_is_stopped_in_good_order_gives_back_its_leases_and_hands_over)
{
    struct site site = site_start(1, PATIENT, POLICY "lease = 50");

    start_syncer(site.maps[0]);
    cr_assert(check(site.p[0], "key", 1).allowed);
    end_syncer(site.syncers[0], SIGTERM);
    cr_expect_eq(used_in_redis(site.redis, "key"), 1);
    AWAIT(sync_stats_of(site.maps[0]).is_reachable);
    cr_expect_eq(admitted_of(site.p[0], "key", 1100), 999);
}

Test(syncers, credit_that_a_dead_syncer_never_heard_of_is_reported_by_the_next)
{
    struct site site = site_start(1, PATIENT, POLICY "overdraft = 5");
    struct mailbox_area *area = site.maps[0]->mailbox.area;
    ratemap_decision decision;

    do {
        AWAIT(sync_stats_of(site.maps[0]).is_reachable);
        pause_syncer(site.syncers[0]);
        decision = check(site.p[0], "key", 3);
    } while (decision.reason != RATEMAP_REASON_OK && kill(site.syncers[0], SIGCONT) == 0);
    end_syncer(site.syncers[0], SIGKILL);
    memset(area->cells, 0, sizeof area->cells);

    start_syncer(site.maps[0]);
    AWAIT(used_in_redis(site.redis, "key") > 0 && stats_of(site.p[0]).live_keys == 0);
    cr_expect_eq(used_in_redis(site.redis, "key"), 3);
}

/* Each wakes with replies in hand, for keys that another has taken over. */
Test(syncers, syncers_that_are_paused_in_turn_make_no_tokens)
{
    struct site site = site_start(HOSTS, "timeout = 200ms",
                                  WINDOW(150) "lease = 2\noverdraft = 2\non_unreachable = deny");
    pid_t standbys[HOSTS];

    for (int host = 0; host < HOSTS; host++)
        standbys[host] = start_syncer(site.maps[host]);
    struct load *load = load_start(&site, 10, 500, 0, 0);
    for (int round = 0; round < 4 || term_of(site.maps[0]) <= 2; round++) {
        const pid_t *paused = round % 2 ? standbys : site.syncers;
        uint64_t term = term_of(site.maps[0]);

        load->budget += 600;
        AWAIT(load->done >= load->budget - 300);
        for (int host = 0; host < HOSTS; host++)
            kill(paused[host], SIGSTOP);
        /* There is no new term if it was the standby that was paused. */
        uint64_t enough_ns = clock_steady(0) + NS_PER_SECOND;
        AWAIT(sync_stats_of(site.maps[0]).is_reachable &&
              (term_of(site.maps[0]) > term || clock_steady(0) > enough_ns));
        for (int host = 0; host < HOSTS; host++)
            kill(paused[host], SIGCONT);
    }
    load_spend(load, 3000);
    AWAIT((load_spend(load, 100), load->admitted > 1000));
    load_stop(load);
    cr_expect_leq(load->admitted, (uint64_t)10 * (150 + HOSTS * 2), "%d", (int)load->admitted);
}

static void keep_report(const char *message, void *reports)
{
    snprintf((char *)reports + strlen(reports), 200, "%s\n", message);
}

static int64_t close_in_child(void *map, int index)
{
    (void)index;
    ratemap_close(map);
    return 0;
}

Test(syncers, a_thread_is_started_once_reports_and_is_left_alone_by_a_forked_child)
{
    static char reports[8192];
    struct test_redis *redis = test_redis_start(NULL);
    ratemap *map = open_text("[redis]\nurl = %s\n" PATIENT "\n[policy p]\nscope = cluster\n" POLICY,
                             redis->url);
    ratemap_sync_options options = {sizeof options, keep_report, reports, 0};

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

Test(syncers, threads_may_start_and_stop_one_together)
{
    struct test_redis *redis = test_redis_start(NULL);
    ratemap *map = open_text("[redis]\nurl = %s\n" PATIENT "\n[policy p]\nscope = cluster\n" POLICY,
                             redis->url);
    pthread_t threads[4];
    void *result;

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, start_and_stop, map), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_expect(pthread_join(threads[i], &result) == 0 && result == map);
    cr_expect(!sync_stats_of(map).has_syncer);
    AWAIT(connections_to(redis) == 0);
}

Test(syncers, one_without_a_redis_section_says_so_and_leaves_the_post_to_others)
{
    static char reports[8192];
    ratemap *plain =
        open_text("[ratemap]\nregion = %s\n[policy h]\nlimit = 1/s", scratch_path("region"));
    ratemap_sync_options options = {sizeof options, keep_report, reports, 0};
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

Test(syncers, one_is_wanted_in_each_process_that_has_a_cluster_policy_and_has_started_none)
{
    struct site site = site_start(1, PATIENT, "limit = 10/s");
    ratemap_sync_options options = {sizeof options, .flags = RATEMAP_SYNC_NOWAIT << 1};
    ratemap *map = site.maps[0];
    int status;

    cr_expect_not(ratemap_sync_is_wanted(open_text("[policy p]\nlimit = 1/s")));
    cr_expect_eq(ratemap_sync_start(map, &options, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect(ratemap_sync_is_wanted(map));

    options.flags = RATEMAP_SYNC_NOWAIT;
    cr_assert_eq(ratemap_sync_start(map, &options, NULL), RATEMAP_OK);
    cr_expect_not(ratemap_sync_is_wanted(map));
    AWAIT(shared_load(&map->is_syncer_ready)); /* no thread may be starting at a fork */

    pid_t child = fork();
    if (child == 0)
        _exit(ratemap_sync_is_wanted(map));
    cr_expect(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1);
    ratemap_sync_stop(map);
    cr_expect(ratemap_sync_is_wanted(map));
}
