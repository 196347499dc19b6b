#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/race.h"
#include "support/expected_decisions.h"

SUITE(concurrency);

#define CONCURRENCY "algorithm = concurrency\n"

static ratemap_permit take(ratemap_policy *policy, double cost, int64_t now_ns)
{
    ratemap_decision decision = check_at(policy, "key", cost, now_ns);

    cr_assert(decision.allowed);
    return decision.permit;
}

Test(concurrency, a_permit_that_is_not_released_lapses_after_a_minute)
{
    EXPECT_ROWS(open_policy(CONCURRENCY "limit = 3"), ADMIT(0, 1, 2, 60), ADMIT(10, 1.5, 0, 60),
                DENY(20, 1, 0, 40, 50), DENY(20, 2, 0, 50, 50), DENY(20, 4, 0, RATEMAP_NEVER, 50),
                ADMIT(60, 1, 0, 60), ADMIT(120, 3, 0, 60));
}

Test(concurrency, a_killed_holder_keeps_others_out_until_its_hold_ends)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1\nhold = 5s");
    pid_t holder = fork();
    int status;

    if (holder == 0) {
        ratemap_decision decision;
        if (ratemap_check_at(policy, "key", 3, 1, 0, &decision) == RATEMAP_OK)
            raise(SIGKILL);
        _exit(1);
    }
    cr_assert(waitpid(holder, &status, 0) == holder && WIFSIGNALED(status));
    EXPECT_ROWS(policy, DENY(0, 1, 0, 5, 5), DENY(4.999999, 1, 0, 0.000001, 0.000001),
                ADMIT(5, 1, 0, 5));
}

Test(concurrency, a_late_release_frees_nobody_elses_permit)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1\nhold = 5s");
    ratemap_permit slow = take(policy, 1, 0), other = take(policy, 1, SECONDS(5));

    cr_expect_eq(ratemap_release(policy, slow), RATEMAP_DENIED);
    cr_expect_eq(ratemap_renew(policy, slow), RATEMAP_DENIED);
    cr_expect_eq(remaining_at(policy, SECONDS(6)), 0);
    cr_expect_eq(ratemap_release(policy, other), RATEMAP_OK);
    cr_expect_eq(remaining_at(policy, SECONDS(6)), 1);
}

/* All at one instant and in one seat, so that only its name tells a permit from the next. */
Test(concurrency, a_second_release_frees_nobody_elses_permit)
{
    static ratemap_permit spent[3000];
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1\nkeys = 1");
    int freed = 0;

    for (size_t i = 0; i < COUNT_OF(spent); i++) {
        ratemap_decision decision = check_at(policy, "key", 1, 0);
        for (size_t earlier = 0; earlier < i; earlier += 1 + i % 7)
            freed += ratemap_release(policy, spent[earlier]) == RATEMAP_OK;
        spent[i] = decision.permit;
        if (i % 100 == 50)
            apply_policy(policy, CONCURRENCY "limit = 1\nkeys = %zu", 1 + i / 100 % 2);
        if (i % 10 == 9)
            ratemap_reset(policy, "key", 3);
        else
            freed += ratemap_release(policy, spent[i]) != RATEMAP_OK;
    }
    cr_expect_eq(freed, 0);
}

Test(concurrency, what_is_no_permit_frees_nothing)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1");
    ratemap_policy *bucket = open_policy("limit = 1/s");
    ratemap_permit held = take(policy, 1, 0);

    cr_expect_eq(ratemap_release(policy, check_at(policy, "key", 1, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(policy, check_at(policy, "key", 0, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(policy, peek_at(policy, "new", 1, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(bucket, take(bucket, 1, 0)), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(NULL, held), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(remaining_at(policy, 0), 0);
}

Test(concurrency, a_renewal_starts_the_hold_again)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 2\nhold = 5s");
    ratemap_permit permit = take(policy, 2, 0);

    cr_expect_eq(remaining_at(policy, SECONDS(4)), 0);
    cr_expect_eq(ratemap_renew(policy, permit), RATEMAP_OK);
    EXPECT_ROWS(policy, DENY(8, 1, 0, 1, 1), ADMIT(9, 0, 2, 0));
    cr_expect_eq(ratemap_renew(policy, permit), RATEMAP_DENIED);
}

struct handover {
    ratemap_policy *policy;
    ratemap_permit permit;
};

static int64_t release_handed_over(void *context, int index)
{
    const struct handover *handover = context;

    (void)index;
    return ratemap_release(handover->policy, handover->permit) == RATEMAP_OK;
}

Test(concurrency, of_the_processes_that_release_one_permit_one_succeeds)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 5");
    struct handover handover = {policy, take(policy, 2, 0)};

    take(policy, 3, 0);
    cr_expect_eq(race(PROCESSES, release_handed_over, &handover), 1);
    cr_expect_eq(remaining_at(policy, 0), 2);
}

Test(concurrency, permits_outlive_a_change_of_limit_and_keep_their_expiry)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 10\nhold = 10s");
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_permit permits[10];

    for (size_t i = 0; i < COUNT_OF(permits); i++)
        permits[i] = take(policy, 1, 0);
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    EXPECT_ROWS(policy, DENY(3, 1, 0, 7, 7));
    for (size_t i = 0; i < 9; i++) {
        cr_expect_eq(remaining_at(policy, 0), 0);
        cr_expect_eq(ratemap_release(policy, permits[i]), RATEMAP_OK);
    }
    cr_expect_eq(remaining_at(policy, 0), 1);

    /* The last permit has the last seat, so the table can shrink only once it is gone. */
    ratemap_policy_describe(policy, &info);
    uint64_t bytes_before = info.bytes;
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    cr_expect_eq(ratemap_release(policy, permits[9]), RATEMAP_OK);
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    ratemap_policy_describe(policy, &info);
    cr_expect_lt(info.bytes, bytes_before / 2);
}

struct gate {
    ratemap_policy *policy;
    _Atomic int inside;
    shared_word most_inside;
};

static int64_t pass_the_gate(void *context, int index)
{
    struct gate *gate = context;

    for (int passes = 0; passes < 3000;) {
        ratemap_decision decision;
        int cost = 1 + (index + passes) % 2;
        char text[96];

        if (ratemap_check(gate->policy, "key", 3, cost, &decision) != RATEMAP_OK) {
            sched_yield();
            continue;
        }
        int inside = atomic_fetch_add(&gate->inside, cost) + cost;
        shared_store_max(&gate->most_inside, (uint64_t)inside);
        if (++passes % 16 == 0)
            sched_yield();
        snprintf(text, sizeof text, "[policy p]\n" CONCURRENCY "limit = %d\nkeys = 1",
                 2 + passes % 3);
        if (passes % 100 == 0 && ratemap_apply_text(gate->policy->map, text, NULL) != RATEMAP_OK)
            return RACER_FAILED;
        atomic_fetch_sub(&gate->inside, cost);
        if (ratemap_renew(gate->policy, decision.permit) != RATEMAP_OK ||
            ratemap_release(gate->policy, decision.permit) != RATEMAP_OK)
            return RACER_FAILED;
    }
    return 0;
}

Test(concurrency, racers_never_hold_more_than_the_limit_while_it_changes)
{
    for (enum racer_kind kind = PROCESSES; kind <= THREADS; kind++) {
        struct gate *gate = shared_memory(sizeof *gate);

        gate->policy = open_policy(CONCURRENCY "limit = 4\nkeys = 1");
        race(kind, pass_the_gate, gate);
        int most = (int)shared_load(&gate->most_inside);
        cr_expect(most > 2 && most <= 4, "%d", most);
        cr_expect_eq(stats_of(gate->policy).live_keys, 0);
    }
}
