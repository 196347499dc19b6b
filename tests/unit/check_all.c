/* ratemap_check_all: several limits that are all charged, or none. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check/call.h"
#include "support/criterion_helpers.h"
#include "support/race.h"

SUITE(check_all);

static ratemap_request request_at(ratemap_policy *policy, const char *key, double cost,
                                  int64_t now_ns)
{
    return (ratemap_request){policy, key, strlen(key), cost, RATEMAP_AT, now_ns, {0}};
}

static ratemap_decision each[4];

static ratemap_decision check_all(const ratemap_request *requests, size_t count)
{
    ratemap_decision out;
    int status = ratemap_check_all(requests, count, &out, each);

    cr_assert_eq(status, out.status);
    return out;
}

#define CHECK_ALL(...)                                                                             \
    check_all((ratemap_request[]){__VA_ARGS__}, COUNT_OF(((ratemap_request[]){__VA_ARGS__})))

#define MIXED_LIMITS                                                                               \
    "[policy a]\nalgorithm = sliding-log\nlimit = 9/d\nkeys = 1\nwhen_full = deny\n"               \
    "[policy b]\nalgorithm = concurrency\nlimit = 12\nhold = 1d\n"                                 \
    "[policy c]\nalgorithm = leaky-bucket\nlimit = 1/d\nqueue = 15\n"                              \
    "[policy d]\nlimit = 1/d\nburst = 3\ndry_run = true\n"

/* The times differ slightly, because both calls use the real clock. */
static bool are_alike(const ratemap_decision *a, const ratemap_decision *b)
{
    return a->status == b->status && a->reason == b->reason &&
           fabs(a->remaining - b->remaining) < 0.01 &&
           llabs(a->retry_after_ns - b->retry_after_ns) < SECONDS(100) &&
           llabs(a->delay_ns - b->delay_ns) < SECONDS(100) &&
           !a->permit.opaque[1] == !b->permit.opaque[1];
}

Test(check_all, the_fast_path_decides_and_counts_like_the_slow_path)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    ratemap *maps[] = {open_text(MIXED_LIMITS), open_text(MIXED_LIMITS)};
    uint64_t seed = 0, verdicts[2] = {0};

    for (int round = 0; round < 2000; round++) {
        ratemap_request requests[2][4];
        ratemap_decision decisions[2][4], out[2];
        size_t count = 2 + random_below(&seed, 3);

        for (size_t i = 0; i < count; i++) {
            const char *name = names[random_below(&seed, COUNT_OF(names))];
            const char *key = &"abcdefghijklmnopqrstuvwxyz"[random_below(&seed, 20)];
            double cost = (double)random_below(&seed, 3);

            for (int k = 0; k < 2; k++)
                requests[k][i] = request_for(ratemap_find(maps[k], name), key, cost);
        }
        verdicts[ratemap_check_all(requests[0], count, &out[0], decisions[0]) == RATEMAP_OK]++;
        urcu_bp_read_lock(); /* a nested section takes the slow path */
        ratemap_check_all(requests[1], count, &out[1], decisions[1]);
        urcu_bp_read_unlock();

        cr_assert(out[0].status == out[1].status &&
                  llabs(out[0].delay_ns - out[1].delay_ns) < SECONDS(100));
        for (size_t i = 0; i < count; i++)
            cr_assert(are_alike(&decisions[0][i], &decisions[1][i]), "round %d", round);
    }
    cr_expect(verdicts[0] > 200 && verdicts[1] > 200);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ratemap_stats fast = stats_of(ratemap_find(maps[0], names[i]));
        ratemap_stats slow = stats_of(ratemap_find(maps[1], names[i]));

        cr_expect(fast.allowed == slow.allowed && fast.denied == slow.denied &&
                  fast.delayed == slow.delayed && fast.would_deny == slow.would_deny &&
                  fast.ran_dry == slow.ran_dry && fast.table_full == slow.table_full);
    }
}

Test(check_all, a_denied_user_consumes_none_of_the_global_limit)
{
    static const char *const users[] = {"a", "a", "a", "b", "c"};
    ratemap *map = open_text("[policy second]\nlimit = 1/m\n[policy all]\nlimit = 3/m");
    ratemap_policy *by_user = ratemap_find(map, "second"), *all = ratemap_find(map, "all");

    for (size_t i = 0; i < COUNT_OF(users); i++) {
        ratemap_decision out =
            CHECK_ALL(request_at(all, "all", 1, 0), request_at(by_user, users[i], 1, 0));
        cr_expect_eq(out.allowed, i == 0 || i >= 3);
    }
    cr_expect(stats_of(all).allowed == 3 && stats_of(all).denied == 0);
    cr_expect(stats_of(by_user).allowed == 3 && stats_of(by_user).denied == 2);
}

Test(check_all, a_denial_reports_the_policy_with_the_longest_wait)
{
    ratemap_policy *second = open_policy("limit = 1/s"), *duplicate = open_policy("limit = 1/s");
    ratemap_policy *minute = open_policy("limit = 1/m"), *roomy = open_policy("limit = 9/m");

    cr_expect(CHECK_ALL(request_at(second, "k", 1, 0), request_at(duplicate, "k", 1, 0),
                        request_at(minute, "k", 1, 0))
                  .allowed);
    cr_expect_eq(CHECK_ALL(request_at(duplicate, "k", 1, 0), request_at(second, "k", 1, 0)).policy,
                 duplicate);
    cr_expect_eq(CHECK_ALL(request_at(minute, "k", 1, 0), request_at(second, "k", 2, 0)).policy,
                 second);

    ratemap_decision out = CHECK_ALL(request_at(second, "k", 1, 0), request_at(roomy, "k", 1, 0),
                                     request_at(minute, "k", 1, 0));
    cr_expect(out.policy == minute && out.retry_after_ns == SECONDS(60));
    cr_expect(!each[0].allowed && each[1].allowed && each[1].remaining == 9 && !each[2].allowed);
}

Test(check_all, an_admission_has_the_least_remaining_and_the_greatest_delay)
{
    ratemap_policy *leaky = open_policy("algorithm = leaky-bucket\nlimit = 1/s\nqueue = 50");
    ratemap_policy *tight = open_policy("limit = 5/s"), *duplicate = open_policy("limit = 5/s");
    ratemap_decision out = CHECK_ALL(request_at(leaky, "k", 3, 0), request_at(tight, "k", 1, 0),
                                     request_at(duplicate, "k", 1, 0));

    cr_expect(out.policy == tight && out.remaining == 4 && out.delay_ns == SECONDS(2));
    cr_expect(each[0].remaining == 48 && each[1].delay_ns == 0);
}

Test(check_all, a_policy_and_key_given_twice_are_charged_both_costs)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 5, "m", "");

        cr_expect_eq(CHECK_ALL(request_at(policy, "k", 3, 0), request_at(policy, "k", 3, 0)).reason,
                     RATEMAP_REASON_TOO_COSTLY);
        cr_expect_eq(CHECK_ALL(request_at(policy, "k", 1, 0), request_at(policy, "other", 1, 0),
                               request_at(policy, "k", 2, 0))
                         .remaining,
                     2);
        cr_expect(each[0].remaining == 2 && each[1].remaining == 4 && each[2].remaining == 2);
        cr_expect(!CHECK_ALL(request_at(policy, "k", 1, 0), request_at(policy, "k", 2, 0)).allowed);
        cr_expect_eq(
            CHECK_ALL(request_at(policy, "k", 0.5, 0), request_at(policy, "k", 0.5, 0)).remaining,
            algorithms[algorithm]->copy ? 0 : 1);
    }
}

Test(check_all, a_dry_run_policy_denies_nothing_and_permits_are_returned_per_request)
{
    ratemap_policy *dry_run = open_policy("limit = 0/s\ndry_run = true");
    ratemap_policy *permits = open_policy("algorithm = concurrency\nlimit = 1");

    cr_expect(CHECK_ALL(request_at(dry_run, "k", 1, 0), request_at(permits, "k", 1, 0)).allowed);
    cr_expect_eq(each[0].reason, RATEMAP_REASON_DRY_RUN);
    cr_expect_eq(ratemap_release(permits, each[1].permit), RATEMAP_OK);
    cr_expect_eq(stats_of(dry_run).would_deny, 1);
}

Test(check_all, a_bad_request_is_an_error_and_nothing_is_charged)
{
    static ratemap_request many[RATEMAP_REQUESTS_MAX + 1];
    ratemap_policy *policy = open_policy("limit = 1000/d");
    ratemap_request good = request_at(policy, "k", 1, 0), flagged = good;

    flagged.flags = 4;
    cr_expect_eq(CHECK_ALL(good, flagged).status, RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(CHECK_ALL(good, request_at(NULL, "k", 1, 0)).status, RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(CHECK_ALL(good, request_at(policy, "", 1, 0)).status, RATEMAP_ERR_KEY);
    cr_expect_eq(CHECK_ALL(good, request_at(policy, "k", NAN, 0)).status, RATEMAP_ERR_COST);
    cr_expect_eq(CHECK_ALL(good, request_at(policy, "k", 1, -1)).status, RATEMAP_ERR_TIME);
    cr_expect(each[0].status == RATEMAP_ERR_TIME && !each[0].allowed);

    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = good;
    cr_expect_eq(ratemap_check_all(NULL, 1, NULL, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_check_all(many, 0, NULL, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_check_all(many, COUNT_OF(many), NULL, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_check_all(many, RATEMAP_REQUESTS_MAX, NULL, NULL), RATEMAP_OK);
    cr_expect_eq(peek_at(policy, "k", 0, 0).remaining, 1000 - RATEMAP_REQUESTS_MAX);
}

#define RACE_KEYS 20000
#define A_LIMIT   20

struct pair_of_limits {
    ratemap_policy *a;
    ratemap_policy *b;
    _Atomic uint64_t next_check;
    _Atomic int admitted[RACE_KEYS];
};

/* Racers share one key counter, so that several are checking a key when its limit B runs out. */
static int64_t check_both(void *context, int index)
{
    struct pair_of_limits *limits = context;

    for (uint64_t key; (key = limits->next_check++ / 4) < RACE_KEYS;) {
        ratemap_request requests[2] = {{limits->a, &key, sizeof key, 1, RATEMAP_AT, 0, {0}}};

        requests[1] = requests[0];
        requests[index % 4 != 0].policy = limits->b;
        int status = ratemap_check_all(requests, 2, NULL, NULL);
        if (status < 0)
            return RACER_FAILED;
        limits->admitted[key] += status == RATEMAP_OK;
    }
    return 0;
}

Test(check_all, racing_checks_exceed_neither_limit_and_a_denial_charges_neither)
{
    FOR_ALGORITHMS (algorithm) {
        struct pair_of_limits *limits = shared_memory(sizeof *limits);
        int wrong = 0;

        limits->a = open_algorithm(algorithm, A_LIMIT, "d", "keys = 20k");
        limits->b = open_policy("limit = 1/d\nkeys = 20k");
        race(PROCESSES, check_both, limits);
        for (uint64_t key = 0; key < RACE_KEYS; key++) {
            ratemap_decision left;
            ratemap_peek_at(limits->a, &key, sizeof key, 0, 0, &left);
            wrong += limits->admitted[key] != 1 || left.remaining != A_LIMIT - 1;
        }
        cr_expect_eq(wrong, 0, "%s", algorithms[algorithm]->name);
        cr_expect(stats_of(limits->a).allowed == RACE_KEYS && stats_of(limits->a).denied == 0);
        cr_expect_eq(stats_of(limits->b).denied, UINT64_C(3) * RACE_KEYS);
    }
}

/* Simulates a caller that has charged one request, and pauses before it undoes the charge. */
static struct call charge_and_pause(ratemap_policy *policy, int64_t now_ns)
{
    ratemap_decision decision = check_at(policy, "key", 1, now_ns);
    struct call undo = {.action = ACTION_UNDO, .timing = AS_LATEST};

    cr_assert(decision.allowed && call_prepare(&undo, policy, "key", 3, 1) == RATEMAP_OK);
    undo.receipt.at = (uint64_t)now_ns;
    undo.receipt.until = (uint64_t)(now_ns + decision.reset_after_ns);
    undo.receipt.permit = decision.permit.opaque[PERMIT_NUMBER];
    return undo;
}

Test(check_all, a_late_undo_leaves_the_same_state_as_no_request)
{
    static const int others_at[] = {1, 9, 12, 25};

    FOR_ALGORITHMS (algorithm) {
        for (size_t i = 0; i < COUNT_OF(others_at); i++) {
            ratemap_policy *policy = open_algorithm(algorithm, 4, "10s", "keys = 1");
            ratemap_policy *without = open_algorithm(algorithm, 4, "10s", "keys = 1");
            struct call undo = charge_and_pause(policy, 0);
            int64_t now = SECONDS(others_at[i]);

            check_at(policy, "key", 2, now);
            check_at(without, "key", 2, now);
            cr_assert_eq(result_status(call_run(&undo, NULL)), RATEMAP_OK);

            /* A window that the undone request opened stays open, and so ends earlier. */
            int64_t end = now + (algorithm == ALGORITHM_anchored_window ? 1 : SECONDS(20));
            for (; now < end; now += SECONDS(1) / 2)
                cr_expect_eq(peek_at(policy, "key", 0, now).remaining,
                             peek_at(without, "key", 0, now).remaining, "%zu, %zu", algorithm, i);
        }
    }
}

Test(check_all, a_second_undo_does_not_refund_a_later_charge)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 4, "12s", "keys = 1");
        struct call first = charge_and_pause(policy, 0), second = charge_and_pause(policy, 0);

        call_run(&first, NULL);
        check_at(policy, "key", 2, SECONDS(3));
        call_run(&second, NULL);
        cr_expect_eq(remaining_at(policy, SECONDS(3)), 2, "algorithm %zu", algorithm);
    }
}

Test(check_all, an_undo_refunds_its_own_charge_after_the_rate_has_changed)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 8, "12s", "keys = 1");
        struct call undo = charge_and_pause(policy, 0);

        apply_policy(policy, "%skeys = 1", algorithm_settings(algorithm, 4, "12s").text);
        call_run(&undo, NULL);
        cr_expect_eq(remaining_at(policy, 0), 4, "algorithm %zu", algorithm);
    }
}
