/* algorithm = concurrency: acquiring, renewing and releasing permits. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/expected_decisions.h"
#include "support/race.h"

SUITE(concurrency_limit);

#define CONCURRENCY "algorithm = concurrency\n"

static ratemap_permit acquire(ratemap_policy *policy, double cost, int64_t now_ns)
{
    ratemap_decision decision = check_at(policy, "key", cost, now_ns);

    cr_assert(decision.allowed);
    return decision.permit;
}

Test(concurrency_limit, an_unreleased_permit_expires_after_a_minute)
{
    EXPECT_DECISIONS(open_policy(CONCURRENCY "limit = 3"), ADMIT(0, 1, 2, 60),
                     ADMIT(10, 1.5, 0, 60), DENY(20, 1, 0, 40, 50), DENY(20, 2, 0, 50, 50),
                     DENY(20, 4, 0, RATEMAP_NEVER, 50), ADMIT(60, 1, 0, 60), ADMIT(120, 3, 0, 60));
}

Test(concurrency_limit, a_killed_holders_permit_counts_until_it_expires)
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
    EXPECT_DECISIONS(policy, DENY(0, 1, 0, 5, 5), DENY(4.999999, 1, 0, 0.000001, 0.000001),
                     ADMIT(5, 1, 0, 5));
}

Test(concurrency_limit, a_late_release_frees_nobody_elses_permit)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1\nhold = 5s");
    ratemap_permit slow = acquire(policy, 1, 0), other = acquire(policy, 1, SECONDS(5));

    cr_expect_eq(ratemap_release(policy, slow), RATEMAP_DENIED);
    cr_expect_eq(ratemap_renew(policy, slow), RATEMAP_DENIED);
    cr_expect_eq(remaining_at(policy, SECONDS(6)), 0);
    cr_expect_eq(ratemap_release(policy, other), RATEMAP_OK);
    cr_expect_eq(remaining_at(policy, SECONDS(6)), 1);
}

/* Every permit has the same time and array index, so only its number distinguishes it. */
Test(concurrency_limit, a_second_release_frees_nobody_elses_permit)
{
    static ratemap_permit released[3000];
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1\nkeys = 1");
    int freed = 0;

    for (size_t i = 0; i < COUNT_OF(released); i++) {
        ratemap_decision decision = check_at(policy, "key", 1, 0);
        for (size_t earlier = 0; earlier < i; earlier += 1 + i % 7)
            freed += ratemap_release(policy, released[earlier]) == RATEMAP_OK;
        released[i] = decision.permit;
        if (i % 100 == 50)
            apply_policy(policy, CONCURRENCY "limit = 1\nkeys = %zu", 1 + i / 100 % 2);
        if (i % 10 == 9)
            ratemap_reset(policy, "key", 3);
        else
            freed += ratemap_release(policy, released[i]) != RATEMAP_OK;
    }
    cr_expect_eq(freed, 0);
}

Test(concurrency_limit, releasing_an_invalid_permit_frees_nothing)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 1");
    ratemap_policy *bucket = open_policy("limit = 1/s");
    ratemap_permit held = acquire(policy, 1, 0);

    cr_expect_eq(ratemap_release(policy, check_at(policy, "key", 1, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(policy, check_at(policy, "key", 0, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(policy, peek_at(policy, "new", 1, 0).permit), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(bucket, acquire(bucket, 1, 0)), RATEMAP_DENIED);
    cr_expect_eq(ratemap_release(NULL, held), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(remaining_at(policy, 0), 0);
}

Test(concurrency_limit, a_renewal_restarts_the_hold)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 2\nhold = 5s");
    ratemap_permit permit = acquire(policy, 2, 0);

    cr_expect_eq(remaining_at(policy, SECONDS(4)), 0);
    cr_expect_eq(ratemap_renew(policy, permit), RATEMAP_OK);
    EXPECT_DECISIONS(policy, DENY(8, 1, 0, 1, 1), ADMIT(9, 0, 2, 0));
    cr_expect_eq(ratemap_renew(policy, permit), RATEMAP_DENIED);
}

struct shared_permit {
    ratemap_policy *policy;
    ratemap_permit permit;
};

static int64_t release_shared_permit(void *context, int index)
{
    const struct shared_permit *shared = context;

    (void)index;
    return ratemap_release(shared->policy, shared->permit) == RATEMAP_OK;
}

Test(concurrency_limit, only_one_of_several_processes_can_release_a_permit)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 5");
    struct shared_permit shared = {policy, acquire(policy, 2, 0)};

    acquire(policy, 3, 0);
    cr_expect_eq(race(PROCESSES, release_shared_permit, &shared), 1);
    cr_expect_eq(remaining_at(policy, 0), 2);
}

Test(concurrency_limit, permits_outlive_a_change_of_limit_and_keep_their_expiry)
{
    ratemap_policy *policy = open_policy(CONCURRENCY "limit = 10\nhold = 10s");
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_permit permits[10];

    for (size_t i = 0; i < COUNT_OF(permits); i++)
        permits[i] = acquire(policy, 1, 0);
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    EXPECT_DECISIONS(policy, DENY(3, 1, 0, 7, 7));
    for (size_t i = 0; i < 9; i++) {
        cr_expect_eq(remaining_at(policy, 0), 0);
        cr_expect_eq(ratemap_release(policy, permits[i]), RATEMAP_OK);
    }
    cr_expect_eq(remaining_at(policy, 0), 1);

    /* The last permit is in the array's last entry, so the table shrinks only after its release. */
    ratemap_policy_describe(policy, &info);
    uint64_t bytes_before = info.bytes;
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    cr_expect_eq(ratemap_release(policy, permits[9]), RATEMAP_OK);
    apply_policy(policy, CONCURRENCY "limit = 2\nhold = 1s");
    ratemap_policy_describe(policy, &info);
    cr_expect_lt(info.bytes, bytes_before / 2);
}

struct holders {
    ratemap_policy *policy;
    _Atomic int held;
    shared_word max_held;
};

static int64_t acquire_and_release(void *context, int index)
{
    struct holders *holders = context;

    for (int passes = 0; passes < 3000;) {
        ratemap_decision decision;
        int cost = 1 + (index + passes) % 2;
        char text[96];

        if (ratemap_check(holders->policy, "key", 3, cost, &decision) != RATEMAP_OK) {
            sched_yield();
            continue;
        }
        int held = atomic_fetch_add(&holders->held, cost) + cost;
        shared_store_max(&holders->max_held, (uint64_t)held);
        if (++passes % 16 == 0)
            sched_yield();
        snprintf(text, sizeof text, "[policy p]\n" CONCURRENCY "limit = %d\nkeys = 1",
                 2 + passes % 3);
        if (passes % 100 == 0 && ratemap_apply_text(holders->policy->map, text, NULL) != RATEMAP_OK)
            return RACER_FAILED;
        atomic_fetch_sub(&holders->held, cost);
        if (ratemap_renew(holders->policy, decision.permit) != RATEMAP_OK ||
            ratemap_release(holders->policy, decision.permit) != RATEMAP_OK)
            return RACER_FAILED;
    }
    return 0;
}

Test(concurrency_limit, racers_never_hold_more_than_the_limit_while_it_changes)
{
    for (enum racer_kind kind = PROCESSES; kind <= THREADS; kind++) {
        struct holders *holders = shared_memory(sizeof *holders);

        holders->policy = open_policy(CONCURRENCY "limit = 4\nkeys = 1");
        race(kind, acquire_and_release, holders);
        int most = (int)shared_load(&holders->max_held);
        cr_expect(most > 2 && most <= 4, "%d", most);
        cr_expect_eq(stats_of(holders->policy).live_keys, 0);
    }
}
