/* All or nothing, where some of the policies are in Redis. */
#include <stdio.h>

#include "cluster/multi_host/deployment.h"

SITE_SUITE(check_all);

static void expect_all_or_nothing(const char *policies, uint32_t flags)
{
    struct site site = site_start(2, PATIENT, policies);
    const char *const users[] = {"a", "a", "a", "b", "c", "d"};
    const bool admits[] = {true, false, false, true, true, false};

    for (size_t i = 0; i < COUNT_OF(users); i++) {
        ratemap_request requests[] = {
            flagged_request(ratemap_find(site.maps[0], "user"), users[i], flags),
            flagged_request(site.p[0], "key", 0)};
        ratemap_decision decision, each[2];

        ratemap_check_all(requests, 2, &decision, each);
        decision = see_through(decision, each);
        cr_assert_eq(decision.allowed, admits[i], "request %zu of:\n%s", i, policies);
        cr_assert_eq(each[0].allowed, admits[i] || i == 5);
        cr_assert(decision.allowed || decision.policy == requests[i == 5].policy);
    }
    cr_expect(peek(ratemap_find(site.maps[0], "user"), "d", 1).allowed);
    cr_expect(stats_of(site.p[0]).allowed == 3 && stats_of(site.p[0]).denied == 1);
    cr_expect_eq(used_in_redis(site.redis, "key"), 3);
}

#define USER "[policy user]\nlimit = 1/h\n"

Test(check_all, several_policies_are_all_or_nothing_in_any_mix_of_scopes)
{
    for (uint32_t flags = 0; flags <= RATEMAP_NOWAIT; flags += RATEMAP_NOWAIT) {
        expect_all_or_nothing(UNLEASED(3) USER, flags);
        expect_all_or_nothing(WINDOW(3) USER, flags);
        expect_all_or_nothing(UNLEASED(3) USER "scope = cluster\nlease = off", flags);
        expect_all_or_nothing(WINDOW(3) USER "scope = cluster", flags);
    }
}

Test(check_all, a_policy_and_key_given_twice_is_charged_both_costs_in_one_call)
{
    struct site site = site_start(1, PATIENT, UNLEASED(3));
    ratemap_request requests[] = {flagged_request(site.p[0], "key", 0),
                                  flagged_request(site.p[0], "key", 0)};
    ratemap_decision each[2];

    cr_expect_eq(ratemap_check_all(requests, 2, NULL, each), RATEMAP_OK);
    cr_expect(each[0].remaining == 1 && each[1].remaining == 1);
    cr_expect_eq(ratemap_check_all(requests, 2, NULL, NULL), RATEMAP_DENIED);
    cr_expect_eq(sync_stats_of(site.maps[0]).calls, 2);
}

/* The host's policy is used up while Redis is being asked. */
static void expect_undo_after_a_lost_race(const char *settings)
{
    char policies[512];
    snprintf(policies, sizeof policies,
             "%s\n" USER "[policy q]\nscope = cluster\nlimit = 100/" ENDLESS "\nlease = 10",
             settings);
    struct site site = site_start(1, PATIENT, policies);
    ratemap_policy *user = ratemap_find(site.maps[0], "user"),
                   *leased = ratemap_find(site.maps[0], "q");
    ratemap_request requests[] = {flagged_request(site.p[0], "key", RATEMAP_NOWAIT),
                                  flagged_request(leased, "key", 0), flagged_request(user, "a", 0)};
    ratemap_decision decision;

    cr_assert(check(leased, "key", 1).allowed);
    test_redis_pause(site.redis);
    cr_assert_eq(ratemap_check_all(requests, 3, &decision, NULL), RATEMAP_PENDING);
    cr_assert(check(user, "a", 1).allowed);
    test_redis_resume(site.redis);
    AWAIT(test_redis_number(site.redis, "EXISTS %s", redis_key_of("key").text));
    cr_assert(check(site.p[0], "key", 2).allowed);

    cr_expect_eq(see_through(decision, NULL).policy, user);
    cr_expect_float_eq(peek(site.p[0], "key", 1).remaining, 8, 0.01, "%s", settings);
    cr_expect_float_eq(peek(leased, "key", 1).remaining, 99, 0.01);
}

Test(check_all, a_lost_race_takes_back_what_redis_and_the_leases_have_charged)
{
    FOR_ALGORITHMS (algorithm) {
        char text[300];
        snprintf(text, sizeof text, "lease = off\n%s",
                 algorithm_settings(algorithm, 10, ENDLESS).text);
        if (algorithms[algorithm]->takes & TAKES_CLUSTER)
            expect_undo_after_a_lost_race(text);
    }
}
