/* Non-blocking checks with RATEMAP_NOWAIT, and their tickets. */
#include <signal.h>
#include <stdio.h>

#include "cluster/multi_host/deployment.h"
#include "handle/map.h"
#include "support/race.h"

DEPLOYMENT_SUITE(tickets);

static ratemap_decision start_pending(ratemap_policy *policy)
{
    ratemap_request request = request_with_flags(policy, "key", RATEMAP_NOWAIT);
    ratemap_decision decision;

    cr_assert_eq(ratemap_check_batch(&request, 1, &decision), RATEMAP_PENDING);
    cr_assert(decision.status == RATEMAP_PENDING && !decision.allowed && decision.policy == policy);
    cr_assert_gt(decision.retry_after_ns, 0);
    return decision;
}

Test(tickets, a_pending_request_is_charged_and_counted_once_however_often_it_is_polled)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(10));
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    test_redis_pause(deployment.redis);
    ratemap_decision pending = start_pending(deployment.p[0]);
    for (int i = 0; i < 100; i++)
        cr_assert_eq(ratemap_poll(pending.ticket, NULL, NULL), RATEMAP_PENDING);
    cr_expect_eq(ratemap_headers(&pending, headers, COUNT_OF(headers)), 0);
    test_redis_resume(deployment.redis);

    ratemap_decision decision = poll_until_decided(pending, NULL);
    cr_expect(decision.allowed && decision.remaining == 9 && decision.ticket.opaque == 0);
    cr_expect_eq(ratemap_poll(pending.ticket, &decision, NULL), RATEMAP_ERR_TICKET);
    cr_expect_eq(decision.status, RATEMAP_ERR_TICKET);
    cr_expect_eq(ratemap_cancel(pending.ticket), RATEMAP_ERR_TICKET);
    cr_expect_eq(ratemap_cancel((ratemap_ticket){0}), RATEMAP_ERR_TICKET);
    cr_expect(used_in_redis(deployment.redis, "key") == 1 &&
              stats_of(deployment.p[0]).allowed == 1);
}

Test(tickets, a_route_counts_a_pending_request_when_it_is_decided_and_a_cancelled_one_never)
{
    static ratemap_match match;
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, UNLEASED(1) "[route r]\nmatch = *\napply = p");
    ratemap_http_request request = {sizeof request, .flags = RATEMAP_NOWAIT};
    ratemap_route_info info = {.size = sizeof info};
    ratemap_decision pending[3];

    test_redis_pause(deployment.redis);
    cr_assert_eq(ratemap_route_match(deployment.maps[0], &request, &match), RATEMAP_OK);
    for (size_t i = 0; i < COUNT_OF(pending); i++)
        cr_assert_eq(ratemap_route_check(&match, &pending[i], NULL), RATEMAP_PENDING);
    test_redis_resume(deployment.redis);
    poll_until_decided(pending[0], NULL);
    poll_until_decided(pending[1], NULL);
    ratemap_cancel(pending[2].ticket);

    ratemap_route_describe(match.route, &info);
    cr_expect_eq(info.allowed + info.denied, 2);
}

Test(tickets, a_request_cancelled_at_any_stage_is_not_charged)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(10));

    cr_assert(check(deployment.p[0], "key", 1).allowed);
    ratemap_decision answered = start_pending(deployment.p[0]);
    AWAIT(used_in_redis(deployment.redis, "key") == 2);
    test_redis_pause(deployment.redis);
    ratemap_decision sent = start_pending(deployment.p[0]);
    AWAIT(sync_stats_of(deployment.maps[0]).calls == 3);
    pause_syncer(deployment.syncers[0]);
    ratemap_decision posted = start_pending(deployment.p[0]);

    cr_expect_eq(ratemap_cancel(answered.ticket), RATEMAP_OK);
    cr_expect_eq(ratemap_cancel(sent.ticket), RATEMAP_OK);
    cr_expect_eq(ratemap_cancel(posted.ticket), RATEMAP_OK);
    kill(deployment.syncers[0], SIGCONT);
    test_redis_resume(deployment.redis);
    AWAIT(sync_stats_of(deployment.maps[0]).calls >= 5 &&
          used_in_redis(deployment.redis, "key") == 1);
    cr_expect_eq(stats_of(deployment.p[0]).allowed, 1);
}

Test(tickets, a_ticket_that_times_out_falls_back)
{
    struct deployment deployment =
        deployment_start(1, "timeout = 300ms", UNLEASED(10) "on_unreachable = deny");

    test_redis_pause(deployment.redis);
    ratemap_decision decision = poll_until_decided(start_pending(deployment.p[0]), NULL);
    cr_expect(decision.status == RATEMAP_DENIED && decision.reason == RATEMAP_REASON_UNREACHABLE);
    test_redis_resume(deployment.redis);
    AWAIT(sync_stats_of(deployment.maps[0]).is_reachable &&
          peek(deployment.p[0], "key", 1).remaining == 10);
}

/* The probe's reply is late too, so the breaker is still open when the charge must be undone. */
Test(tickets, a_charge_that_redis_makes_after_a_long_stall_is_undone)
{
    struct deployment deployment =
        deployment_start(1, "timeout = 1s", UNLEASED(10) "on_unreachable = deny");

    test_redis_pause(deployment.redis);
    cr_expect_eq(poll_until_decided(start_pending(deployment.p[0]), NULL).status, RATEMAP_DENIED);
    pause_ms(1200);
    test_redis_resume(deployment.redis);
    AWAIT(sync_stats_of(deployment.maps[0]).is_reachable &&
          peek(deployment.p[0], "key", 1).remaining == 10);
}

Test(tickets, a_burst_on_a_cold_key_is_served_by_a_few_calls)
{
    static ratemap_request requests[500];
    static ratemap_decision decisions[COUNT_OF(requests)];
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, WINDOW(300));
    int admitted = 0;

    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT);
    test_redis_pause(deployment.redis);
    cr_assert_eq(ratemap_check_batch(requests, COUNT_OF(requests), decisions), RATEMAP_PENDING);
    test_redis_resume(deployment.redis);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        admitted += poll_until_decided(decisions[i], NULL).allowed;
    cr_expect_eq(admitted, 300);
    cr_expect_lt(sync_stats_of(deployment.maps[0]).calls, 20);
}

static void expect_room_for(int room, const char *policy)
{
    static ratemap_request requests[5000];
    static ratemap_decision decisions[COUNT_OF(requests)];
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, policy);
    int pending = 0;

    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT);
    ratemap_check_batch(requests, COUNT_OF(requests), decisions);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        pending += decisions[i].status == RATEMAP_PENDING;
        cr_assert(poll_until_decided(decisions[i], NULL).allowed);
    }
    cr_expect_eq(pending, room);
    cr_expect_eq(stats_of(deployment.p[0]).fallback, COUNT_OF(requests) - (size_t)room);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), room);
}

Test(tickets, more_requests_than_the_mailbox_holds_fall_back)
{
    expect_room_for(4096, UNLEASED(10000) "[policy local]\nlimit = 1/s");
}

Test(tickets, a_policy_leaves_part_of_the_mailbox_to_another_cluster_policy)
{
    expect_room_for(3584, UNLEASED(10000) "[policy other]\nscope = cluster\nlimit = 1/s");
}

static int64_t poll_and_close(void *context, int index)
{
    const ratemap_decision *pending = context;
    int status = ratemap_poll(pending->ticket, NULL, NULL);

    (void)index;
    ratemap_close(pending->policy->map);
    return status;
}

Test(tickets, a_ticket_is_invalid_in_a_forked_child_and_cancelled_by_close)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(10));
    ratemap_decision pending = start_pending(deployment.p[0]);

    cr_expect_eq(in_child(poll_and_close, &pending), RATEMAP_ERR_TICKET);
    cr_expect_eq(poll_until_decided(pending, NULL).remaining, 9);

    ratemap *map = ratemap_open_text(policy_file_text(&deployment, UNLEASED(10)).text, NULL);
    cr_assert_eq(ratemap_sync_start(map, NULL, NULL), RATEMAP_OK);
    pending = start_pending(ratemap_find(map, "p"));
    AWAIT(used_in_redis(deployment.redis, "key") == 2);
    ratemap_close(map);
    cr_expect_eq(ratemap_cancel(pending.ticket), RATEMAP_ERR_TICKET);
    cr_expect_eq(used_in_redis(deployment.redis, "key"), 1);
}

Test(tickets, nowait_requires_a_decision_only_for_a_cluster_policy)
{
    struct deployment deployment =
        deployment_start(1, LONG_TIMEOUT, UNLEASED(10) "[policy h]\nlimit = 5/s");
    ratemap_request cluster = request_with_flags(deployment.p[0], "key", RATEMAP_NOWAIT);
    ratemap_request host =
        request_with_flags(ratemap_find(deployment.maps[0], "h"), "key", RATEMAP_NOWAIT);

    cr_expect_eq(ratemap_check_batch(&cluster, 1, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_check_batch(&host, 1, NULL), RATEMAP_OK);
}

Test(tickets, a_policy_that_is_removed_meanwhile_gives_an_error)
{
    struct deployment deployment = deployment_start(1, LONG_TIMEOUT, UNLEASED(10));
    ratemap_decision pending = start_pending(deployment.p[0]), each;

    cr_assert_eq(ratemap_apply_text(deployment.maps[0], "[policy h]\nlimit = 5/s", NULL),
                 RATEMAP_OK);
    cr_expect_eq(poll_until_decided(pending, &each).status, RATEMAP_ERR_REMOVED);
    cr_expect_eq(each.status, RATEMAP_ERR_REMOVED);
}
