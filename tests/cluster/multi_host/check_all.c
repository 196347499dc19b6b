/* ratemap_check_all with a mix of host and cluster policies. */
#include <stdio.h>

#include "cluster/multi_host/deployment.h"

DEPLOYMENT_SUITE(check_all);

static void expect_all_or_nothing(const char *policies, uint32_t flags)
{
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, policies);
    const char *const users[] = {"a", "a", "a", "b", "c", "d"};
    const bool admits[] = {true, false, false, true, true, false};

    for (size_t i = 0; i < COUNT_OF(users); i++) {
        ratemap_request requests[] = {
            request_with_flags(ratemap_find(deployment.maps[0], "user"), users[i], flags),
            request_with_flags(deployment.p[0], "key", 0)};
        ratemap_decision decision, each[2];

        ratemap_check_all(requests, 2, &decision, each);
        decision = poll_until_decided(decision, each);
        cr_assert_eq(decision.allowed, admits[i], "request %zu of:\n%s", i, policies);
        cr_assert_eq(each[0].allowed, admits[i] || i == 5);
        cr_assert(decision.allowed || decision.policy == requests[i == 5].policy);
    }
    cr_expect(peek(ratemap_find(deployment.maps[0], "user"), "d", 1).allowed);
    cr_expect(stats_of(deployment.p[0]).allowed == 3 && stats_of(deployment.p[0]).denied == 1);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 3);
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
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(3));
    ratemap_request requests[] = {request_with_flags(deployment.p[0], "key", 0),
                                  request_with_flags(deployment.p[0], "key", 0)};
    ratemap_decision each[2];

    cr_expect_eq(ratemap_check_all(requests, 2, NULL, each), RATEMAP_OK);
    cr_expect(each[0].remaining == 1 && each[1].remaining == 1);
    cr_expect_eq(ratemap_check_all(requests, 2, NULL, NULL), RATEMAP_DENIED);
    cr_expect_eq(sync_stats_of(deployment.maps[0]).calls, 2);
}

/* Another check exhausts the host policy while the request is waiting for Redis. */
static void expect_undo_after_a_lost_race(const char *settings)
{
    char policies[512];
    snprintf(policies, sizeof policies,
             "%s\n" USER "[policy q]\nscope = cluster\nlimit = 100/" LONG_PERIOD "\nlease = 10",
             settings);
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, policies);
    ratemap_policy *user = ratemap_find(deployment.maps[0], "user"),
                   *leased = ratemap_find(deployment.maps[0], "q");
    ratemap_request requests[] = {request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT),
                                  request_with_flags(leased, "key", 0),
                                  request_with_flags(user, "a", 0)};
    ratemap_decision decision;

    cr_assert(check(leased, "key", 1).allowed);
    test_redis_pause(deployment.redis);
    cr_assert_eq(ratemap_check_all(requests, 3, &decision, NULL), RATEMAP_PENDING);
    cr_assert(check(user, "a", 1).allowed);
    test_redis_resume(deployment.redis);
    AWAIT(test_redis_number(deployment.redis, "EXISTS %s", redis_key_of("key").text));
    cr_assert(check(deployment.p[0], "key", 2).allowed);

    cr_expect_eq(poll_until_decided(decision, NULL).policy, user);
    cr_expect_float_eq(peek(deployment.p[0], "key", 1).remaining, 8, 0.01, "%s", settings);
    cr_expect_float_eq(peek(leased, "key", 1).remaining, 99, 0.01);
}

Test(check_all, a_lost_race_undoes_the_charges_in_redis_and_in_leases)
{
    FOR_ALGORITHMS (algorithm) {
        char text[300];
        snprintf(text, sizeof text, "lease = off\n%s",
                 algorithm_settings(algorithm, 10, LONG_PERIOD).text);
        if (algorithms[algorithm]->takes & TAKES_CLUSTER)
            expect_undo_after_a_lost_race(text);
    }
}
