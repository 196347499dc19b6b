/* Checks from a build without Redis, in a region that has a working syncer. This program links
 * key_digest_disabled.c. Its syncer still works, because a syncer never computes digests. */
#include "cluster/mailbox/sync_request.h"
#include "cluster/multi_host/deployment.h"
#include "handle/map.h"

DEPLOYMENT_SUITE(without_redis);

Test(without_redis, on_unreachable_decides_without_calling_redis)
{
    static const char *const policies[] = {WINDOW(100) "lease = off", WINDOW(100) "overdraft = 5"};
    struct deployment deployment = deployment_start(2, LONG_TIMEOUT, "limit = 1/s");

    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        const char key[] = {(char)('a' + i), '\0'};

        deployment_apply(&deployment, 0, policies[i]);
        AWAIT(sync_stats_of(deployment.maps[0]).is_reachable);
        cr_expect_eq(check(deployment.p[0], key, 1).reason, RATEMAP_REASON_UNREACHABLE);
        cr_expect_eq(admitted_of(deployment.p[0], key, 100), 49);
        cr_expect_eq(ratemap_reset(deployment.p[0], key, 1), RATEMAP_ERR_UNREACHABLE);
    }
    cr_expect_eq(stats_of(deployment.p[0]).fallback, 202);
    cr_expect_eq(stats_of(deployment.p[0]).overdrawn, 0);
    cr_expect_eq(sync_stats_of(deployment.maps[0]).calls, 0);
}

/* Sends the request that a check would send in a build with Redis. */
static void ask_redis(ratemap_policy *policy, const char *key)
{
    struct sync_request sync_request = {.request = {policy->view->block_offset, SYNC_CHECK,
                                                    THOUSAND, fingerprint(policy, key),
                                                    .name = {{1, 2}}}};
    struct mailbox_reply answer;

    AWAIT(sync_request_send(&sync_request, &policy->map->mailbox, 10 * NS_PER_SECOND));
    while (!sync_request_collect(&sync_request, &answer))
        sync_request_await(&sync_request);
}

/* A lease expires within seconds, so the caller repeats this if the machine has stalled. */
static bool spends_a_lease(ratemap_policy *policy)
{
    ask_redis(policy, "key");
    return check(policy, "key", 1).reason == RATEMAP_REASON_OK;
}

Test(without_redis, tokens_that_another_process_has_leased_are_spent)
{
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, WINDOW(100) "lease = 10\non_unreachable = deny");

    cr_expect_not(check(deployment.p[0], "key", 1).allowed);
    AWAIT(spends_a_lease(deployment.p[0]));
}
