/* The checks of a build without Redis, in a region that has a working syncer. This program is
 * linked with that build's key_name_absent.c; a syncer only passes on the names that it is given.
 */
#include "cluster/mailbox/sync_request.h"
#include "cluster/multi_host/deployment.h"
#include "handle/map.h"

SITE_SUITE(without_redis);

Test(without_redis, on_unreachable_decides_and_redis_is_asked_nothing)
{
    static const char *const policies[] = {WINDOW(100) "lease = off", WINDOW(100) "overdraft = 5"};
    struct site site = site_start(2, PATIENT, "limit = 1/s");

    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        const char key[] = {(char)('a' + i), '\0'};

        site_apply(&site, 0, policies[i]);
        AWAIT(sync_stats_of(site.maps[0]).is_reachable);
        cr_expect_eq(check(site.p[0], key, 1).reason, RATEMAP_REASON_UNREACHABLE);
        cr_expect_eq(admitted_of(site.p[0], key, 100), 49);
        cr_expect_eq(ratemap_reset(site.p[0], key, 1), RATEMAP_ERR_UNREACHABLE);
    }
    cr_expect_eq(stats_of(site.p[0]).fallback, 202);
    cr_expect_eq(stats_of(site.p[0]).overdrawn, 0);
    cr_expect_eq(sync_stats_of(site.maps[0]).calls, 0);
}

/* As a check of a build with Redis would. */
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

/* A lease lapses in seconds, so a try in which the machine has stalled is made again. */
static bool spends_a_lease(ratemap_policy *policy)
{
    ask_redis(policy, "key");
    return check(policy, "key", 1).reason == RATEMAP_REASON_OK;
}

Test(without_redis, tokens_that_another_process_has_leased_are_spent)
{
    struct site site = site_start(1, PATIENT, WINDOW(100) "lease = 10\non_unreachable = deny");

    cr_expect_not(check(site.p[0], "key", 1).allowed);
    AWAIT(spends_a_lease(site.p[0]));
}
