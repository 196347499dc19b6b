/* max_wait: requests that wait for a permit. */
#include <unistd.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "support/records.h"

SUITE(permit_waiting);

static const char *const forms[] = {"algorithm = concurrency\nlimit = 1\nhold = 1h\n",
                                    "algorithm = fair-share\nlimit = 1\nhold = 1h\n"};

static ratemap_decision begin(ratemap_policy *policy, const char *key, double cost)
{
    ratemap_request request = request_for(policy, key, cost);
    ratemap_decision decision;

    request.flags = RATEMAP_NOWAIT;
    ratemap_check_all(&request, 1, &decision, NULL);
    return decision;
}

static ratemap_decision poll_once(ratemap_decision pending)
{
    cr_assert_eq(pending.status, RATEMAP_PENDING);
    cr_expect(pending.retry_after_ns > 0 && pending.retry_after_ns <= (int64_t)(20 * NS_PER_MS));
    ratemap_poll(pending.ticket, &pending, NULL);
    return pending;
}

Test(permit_waiting, a_request_waits_for_a_release_and_counts_once)
{
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        ratemap_policy *policy = open_policy("%smax_wait = 1m", forms[form]);
        ratemap_decision first = begin(policy, "key", 1);
        ratemap_decision second = poll_once(poll_once(begin(policy, "key", 1)));

        cr_expect_eq(stats_of(policy).waiting, 1);
        cr_expect_eq(ratemap_peek(policy, "key", 3, 1, NULL), RATEMAP_DENIED);
        cr_expect_eq(ratemap_release(policy, first.permit), RATEMAP_OK);
        second = poll_once(second);
        cr_expect(second.allowed && second.delay_ns == 0);
        cr_expect_eq(ratemap_release(policy, second.permit), RATEMAP_OK);

        ratemap_stats stats = stats_of(policy);
        cr_expect(stats.allowed == 2 && stats.delayed == 1 && stats.denied == 0 &&
                  stats.waiting == 0);
    }
}

Test(permit_waiting, a_wait_ends_in_a_denial_after_max_wait)
{
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        ratemap_policy *policy = open_policy("%smax_wait = 30ms", forms[form]);
        ratemap_decision decision = begin(policy, "key", 1);
        int64_t started_ns = ratemap_now(policy->map);

        cr_expect_eq(ratemap_check(policy, "key", 3, 1, &decision), RATEMAP_DENIED);
        cr_expect_geq(ratemap_now(policy->map) - started_ns, (int64_t)(30 * NS_PER_MS));
        cr_expect_eq(decision.reason, form ? RATEMAP_REASON_OVERLOADED : RATEMAP_REASON_LIMIT);

        decision = begin(policy, "key", 1);
        usleep(31000);
        cr_expect_eq(stats_of(policy).waiting, 0); /* as if its process had died */
        cr_expect_eq(poll_once(decision).status, RATEMAP_DENIED);
        cr_expect_eq(stats_of(policy).denied, 2);
    }
}

static int waiting_of(ratemap_policy *policy, const char *key)
{
    int count = 0;

    while (begin(policy, key, 1).status == RATEMAP_PENDING)
        count++;
    return count;
}

Test(permit_waiting, waiters_are_bounded_and_one_key_takes_at_most_half)
{
    ratemap_policy *policy = open_policy("%smax_wait = 1m\nmax_waiters = 8", forms[1]);

    begin(policy, "holder", 1);

    ratemap_decision first = begin(policy, "a", 1);
    cr_expect_eq(waiting_of(policy, "a"), 3);
    cr_expect_eq(waiting_of(policy, "b"), 2);
    cr_expect_eq(waiting_of(policy, "c") + waiting_of(policy, "d"), 2);
    cr_expect_eq(waiting_of(policy, "e"), 0);
    cr_expect_eq(ratemap_cancel(first.ticket), RATEMAP_OK);
    cr_expect_eq(waiting_of(policy, "e"), 1);
}

Test(permit_waiting, a_request_that_no_permit_would_help_does_not_wait)
{
    ratemap *map = open_text("[policy p]\n%smax_wait = 1m\n[policy none]\nlimit = 0/s\n"
                             "[policy trial]\n%smax_wait = 1m\ndry_run = true",
                             forms[0], forms[0]);
    ratemap_policy *policy = ratemap_find(map, "p"), *trial = ratemap_find(map, "trial");
    ratemap_request both[] = {request_for(policy, "key", 1),
                              request_for(ratemap_find(map, "none"), "key", 1)};

    begin(policy, "key", 1);
    cr_expect_eq(begin(policy, "key", 2).reason, RATEMAP_REASON_TOO_COSTLY);
    cr_expect_eq(ratemap_check_all(both, 2, NULL, NULL), RATEMAP_DENIED);
    cr_expect_eq(check_at(policy, "key", 1, ratemap_now(map)).reason, RATEMAP_REASON_LIMIT);
    ban(map, policy, "key");
    cr_expect_eq(begin(policy, "key", 1).reason, RATEMAP_REASON_BANNED);
    begin(trial, "key", 1);
    cr_expect_eq(begin(trial, "key", 1).reason, RATEMAP_REASON_DRY_RUN);

    both->flags = RATEMAP_NOWAIT;
    cr_expect_eq(ratemap_check_all(both, 1, NULL, NULL), RATEMAP_ERR_ARGUMENT);
}

Test(permit_waiting, other_limits_are_charged_only_when_the_wait_ends)
{
    ratemap *map = open_text("[policy rate]\nlimit = 2/d\n[policy p]\n%smax_wait = 1m", forms[1]);
    ratemap_policy *rate = ratemap_find(map, "rate"), *policy = ratemap_find(map, "p");
    ratemap_request both[] = {request_for(rate, "key", 1), request_for(policy, "key", 1)};
    ratemap_decision first = begin(policy, "holder", 1), second, third, each[2];

    both->flags = RATEMAP_NOWAIT;
    ratemap_check_all(both, 2, &second, NULL);
    ratemap_check_all(both, 2, &third, NULL);
    cr_expect_eq(key_info(rate, "key").used, 0);

    ratemap_release(policy, first.permit);
    cr_expect_eq(ratemap_poll(second.ticket, &second, each), RATEMAP_OK);
    cr_expect_eq(admitted_of(rate, "key", 2), 1);
    cr_expect_eq(ratemap_release_all(each, 2), RATEMAP_OK);
    cr_expect_eq(poll_once(third).policy, rate);
    cr_expect_eq(stats_of(policy).in_use, 0);
}

Test(permit_waiting, a_waiter_follows_a_change_of_its_policy)
{
    ratemap_policy *policy = open_policy("%smax_wait = 1m", forms[0]);

    begin(policy, "key", 1);

    ratemap_decision second = begin(policy, "key", 1), third = begin(policy, "key", 1);
    apply_policy(policy, "algorithm = concurrency\nlimit = 2\nmax_wait = 1m\nmax_waiters = 1000");
    cr_expect(poll_once(second).allowed);
    apply_policy(policy, "%s", forms[0]);
    cr_expect_eq(poll_once(third).status, RATEMAP_DENIED);
}

static int64_t take_turns(void *context, int index)
{
    ratemap_policy *policy = context;
    ratemap_request both[] = {request_for(policy, "key", 1), request_for(policy, "key", 0)};
    ratemap_decision decision;

    for (int i = 0; i < 20; i++) {
        if ((index % 2 ? ratemap_check(policy, "key", 3, 1, &decision)
                       : ratemap_check_all(both, 2, &decision, NULL)) != RATEMAP_OK)
            return RACER_FAILED;
        usleep(200);
        ratemap_release(policy, decision.permit);
    }
    return 1;
}

Test(permit_waiting, blocking_callers_are_all_admitted_in_turn)
{
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        ratemap_policy *policy = open_policy("%smax_wait = 1m", forms[form]);

        cr_expect_eq(race(form ? THREADS : PROCESSES, take_turns, policy), RACERS);
        cr_expect_gt(stats_of(policy).delayed, 0);
        cr_expect_eq(stats_of(policy).waiting, 0);
    }
}
