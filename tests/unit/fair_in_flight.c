/* algorithm = fair-share with a number in flight. */
#include <sched.h>
#include <stdio.h>

#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"
#include "support/records.h"

SUITE(fair_in_flight);

#define FAIR "algorithm = fair-share\n"
#define MS   ((int64_t)NS_PER_MS)

static int taken_by(ratemap_policy *policy, const char *key, int64_t now_ns)
{
    int taken = 0;

    while (check_at(policy, key, 1, now_ns).allowed)
        taken++;
    return taken;
}

Test(fair_in_flight, one_key_alone_leaves_the_reserve)
{
    static const struct {
        const char *settings;
        int taken;
    } cases[] = {{"16", 12},
                 {"16\nreserve = 2", 14},
                 {"8\nreserve = 1", 7},
                 {"8\nreserve = 0", 8},
                 {"3", 2},
                 {"1", 1},
                 {"0", 0},
                 {"4096", 3072}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ratemap_policy *policy = open_policy(FAIR "limit = %s", cases[i].settings);

        cr_expect_eq(taken_by(policy, "key", 0), cases[i].taken, "%s", cases[i].settings);
    }
}

Test(fair_in_flight, a_key_that_holds_nothing_gets_any_free_permit)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 8\nreserve = 2");

    cr_expect_eq(taken_by(policy, "flood", 0), 6);
    cr_expect_eq(taken_by(policy, "a", 0), 1);

    ratemap_decision last = check_at(policy, "b", 1, 0), denied = check_at(policy, "c", 1, 0);
    cr_expect(last.allowed && last.remaining == 0 && last.limit == 8);
    cr_expect_eq(denied.reason, RATEMAP_REASON_OVERLOADED);
    cr_expect_eq(denied.retry_after_ns, SECONDS(1));
    cr_expect_eq(check_at(policy, "c", 9, 0).reason, RATEMAP_REASON_TOO_COSTLY);
    cr_expect_eq(ratemap_release(policy, last.permit), RATEMAP_OK);
    cr_expect_eq(ratemap_release(policy, last.permit), RATEMAP_DENIED);
    cr_expect(!check_at(policy, "flood", 1, 0).allowed && check_at(policy, "d", 1, 0).allowed);
}

Test(fair_in_flight, a_light_key_may_use_the_reserve)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 16");

    cr_expect_eq(taken_by(policy, "flood", 0), 12);
    cr_expect_eq(taken_by(policy, "light", 0), 3);
}

Test(fair_in_flight, permits_expire_and_are_renewed_refunded_charged_and_reset)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 8\nreserve = 0\nhold = 5s");
    ratemap_permit renewed = check_at(policy, "a", 2, 0).permit;

    check_at(policy, "b", 3, 0);
    cr_expect_eq(peek_at(policy, "b", 1, SECONDS(4)).reset_after_ns, SECONDS(1));
    cr_expect_eq(ratemap_renew(policy, renewed), RATEMAP_OK);
    cr_expect_eq(peek_at(policy, "b", 1, SECONDS(5)).remaining, 6);

    check_at(policy, "b", 2, SECONDS(5));
    check_at(policy, "b", 2, SECONDS(6));
    cr_expect_eq(refund_at(policy, "b", 3, SECONDS(6)).remaining, 5);
    cr_expect_eq(refund_at(policy, "c", 3, SECONDS(6)).remaining, 5);
    cr_expect_eq(charge_at(policy, "c", 7, SECONDS(6)).debt, 2);
    cr_expect_eq(stats_of(policy).in_use, 10);

    policy = open_policy(FAIR "limit = 8");
    cr_expect_eq(admitted_of(policy, "a", 2) + admitted_of(policy, "b", 9), 6);
    cr_expect_eq(key_info(policy, "a").used, 2);
    cr_expect_eq(ratemap_reset(policy, "b", 1), RATEMAP_OK);
    cr_expect_eq(admitted_of(policy, "a", 9), 4);
}

/* A tenant that sends a request every `every_ms` on average, each of which takes `takes_ms`. */
struct tenant {
    int every_ms, takes_ms;
    unsigned weight;
    int from_second, until_second; /* 0 for the whole simulation */
    double asked, admitted, busy;  /* in the measured time; `busy` is the mean of its permits */
};

enum { WARM_UP_MS = 5000, MEASURED_MS = 40000, WORKERS_MAX = 32 };

struct worker {
    struct tenant *tenant; /* NULL while it is idle */
    int64_t until_ms;
    ratemap_permit permit;
};

static void request(ratemap_policy *policy, struct tenant *tenant, int64_t now_ms,
                    struct worker *worker)
{
    ratemap_request request = {policy,
                               &tenant,
                               sizeof(void *),
                               1,
                               RATEMAP_AT | RATEMAP_WEIGHT(tenant->weight),
                               .now_ns = now_ms * MS};
    ratemap_decision decision;

    ratemap_check_all(&request, 1, &decision, NULL);
    tenant->asked += now_ms >= WARM_UP_MS;
    tenant->admitted += now_ms >= WARM_UP_MS && decision.allowed;
    while (worker->tenant)
        worker++;
    if (decision.allowed)
        *worker = (struct worker){tenant, now_ms + tenant->takes_ms, decision.permit};
}

/* The tenants end with an empty one. Returns the mean number of busy workers. */
static double simulate(const char *limit, struct tenant *tenants)
{
    ratemap_policy *policy = open_policy(FAIR "limit = %s", limit);
    struct worker workers[WORKERS_MAX + 1] = {0};
    uint64_t seed = 3;
    double busy = 0;

    for (int64_t now = 0; now < WARM_UP_MS + MEASURED_MS; now++) {
        double counts = now >= WARM_UP_MS ? 1.0 / MEASURED_MS : 0;

        for (struct worker *worker = workers; worker < workers + WORKERS_MAX; worker++) {
            if (worker->tenant && worker->until_ms <= now) {
                cr_assert_eq(ratemap_release(policy, worker->permit), RATEMAP_OK);
                worker->tenant = NULL;
            } else if (worker->tenant) {
                worker->tenant->busy += counts;
                busy += counts;
            }
        }
        for (struct tenant *tenant = tenants; tenant->every_ms > 0; tenant++) {
            if (now / 1000 >= tenant->from_second &&
                (tenant->until_second == 0 || now / 1000 < tenant->until_second) &&
                random_below(&seed, (uint64_t)tenant->every_ms) == 0)
                request(policy, tenant, now, workers);
        }
    }
    return busy;
}

static void expect_ratio(const struct tenant *a, const struct tenant *b, double expected)
{
    double ratio = a->busy / b->busy / expected;

    cr_expect(ratio > 0.88 && ratio < 1 / 0.88, "%g and %g", a->busy, b->busy);
}

/* Seven permits do not divide by three, and the first tenant asks ten times as often as the last.
 */
Test(fair_in_flight, flooding_keys_get_equal_time_whatever_they_send)
{
    static const char *const limits[] = {"8\nreserve = 1", "8", "8\nreserve = 0", "32"};
    static const double least_busy[] = {6.6, 6.5, 7.5, 27};

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct tenant tenants[] = {
            {2, .takes_ms = 1000}, {5, .takes_ms = 300}, {20, 1000, .from_second = 1}, {0}};
        double busy = simulate(limits[i], tenants);

        cr_expect_gt(busy, least_busy[i], "%g of %s", busy, limits[i]);
        expect_ratio(&tenants[0], &tenants[1], 1);
        expect_ratio(&tenants[0], &tenants[2], 1);
    }
}

Test(fair_in_flight, weights_divide_the_permits)
{
    for (unsigned weight = 2; weight <= 4; weight++) {
        struct tenant tenants[] = {{5, 500, .weight = weight}, {2, .takes_ms = 500}, {0}};

        cr_expect_gt(simulate("8\nreserve = 1", tenants), 6.5);
        expect_ratio(&tenants[0], &tenants[1], weight);
    }
}

/* Light requests are denied only when they collide. A collision must not start a chain of denials
 * in which permits are kept for keys that do not use them. */
Test(fair_in_flight, light_keys_are_served_beside_floods_and_leave_them_most_permits)
{
    static const struct {
        size_t floods;
        int every_ms, takes_ms;
        double served, busy;
    } cases[] = {{1, 500, 5, 0.99, 5.5},
                 {3, 500, 5, 0.98, 5.5},
                 {1, 200, 12, 0.99, 4},
                 {3, 200, 12, 0.97, 4},
                 {1, 100, 12, 0.98, 4}};

    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct tenant tenants[14] = {0};
        double asked = 0, admitted = 0;

        for (size_t i = 0; i < 10 + cases[c].floods; i++)
            tenants[i] = i < 10 ? (struct tenant){cases[c].every_ms, .takes_ms = cases[c].takes_ms}
                                : (struct tenant){5, .takes_ms = 1000};

        double busy = simulate("8", tenants);
        for (size_t i = 0; i < 10; i++) {
            asked += tenants[i].asked;
            admitted += tenants[i].admitted;
        }
        cr_expect_gt(admitted / asked, cases[c].served, "%g in case %zu", admitted / asked, c);
        cr_expect_gt(busy, cases[c].busy, "%g in case %zu", busy, c);
    }
}

Test(fair_in_flight, a_permit_is_kept_for_8_seconds_for_a_key_that_found_none)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 8\nhold = 1s");

    check_at(policy, "flood", 8, 0);
    cr_expect(!check_at(policy, "light", 1, 0).allowed);
    cr_expect_eq(taken_by(policy, "flood", SECONDS(7)), 5);
    cr_expect_eq(taken_by(policy, "flood", SECONDS(9)), 6);
}

Test(fair_in_flight, a_key_that_stops_asking_gives_up_its_share)
{
    struct tenant tenants[] = {{2, .takes_ms = 1000}, {2, 1000, .until_second = 3}, {0}};

    cr_expect_gt(simulate("8\nreserve = 1", tenants), 6.9);
}

Test(fair_in_flight, remaining_is_the_largest_cost_that_is_admitted)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 24\nhold = 1s");
    uint64_t seed = 4;
    int64_t now = 0;

    for (int i = 0; i < 20000; i++, now += (int64_t)random_below(&seed, 40) * MS) {
        const char *key = &"abc"[random_below(&seed, 3)];
        double remaining = peek_at(policy, key, 0, now).remaining;

        cr_assert(peek_at(policy, key, remaining, now).allowed);
        cr_assert_not(peek_at(policy, key, remaining + 1, now).allowed);
        check_at(policy, key, (double)(1 + random_below(&seed, 3)), now);
        cr_assert_leq(stats_of(policy).in_use, 24);
    }
}

Test(fair_in_flight, permits_outlive_a_change_of_limit)
{
    ratemap_policy *policy = open_policy(FAIR "limit = 8");
    ratemap_permit permit = check_at(policy, "a", 5, 0).permit;

    apply_policy(policy, FAIR "limit = 4\nhold = 1s");
    cr_expect_eq(peek_at(policy, "b", 1, SECONDS(2)).debt, 1);
    cr_expect_eq(ratemap_release(policy, permit), RATEMAP_OK);
    cr_expect_eq(taken_by(policy, "b", SECONDS(2)), 3);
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

        if (ratemap_check(holders->policy, "key", 3, 1, &decision) != RATEMAP_OK) {
            sched_yield();
            continue;
        }
        shared_store_max(&holders->max_held, (uint64_t)atomic_fetch_add(&holders->held, 1) + 1);
        if ((++passes + index) % 16 == 0)
            sched_yield();
        atomic_fetch_sub(&holders->held, 1);
        if (ratemap_release(holders->policy, decision.permit) != RATEMAP_OK)
            return RACER_FAILED;
    }
    return 0;
}

Test(fair_in_flight, racers_with_one_key_never_take_the_reserve)
{
    for (enum racer_kind kind = PROCESSES; kind <= THREADS; kind++) {
        struct holders *holders = shared_memory(sizeof *holders);

        holders->policy = open_policy(FAIR "limit = 4\nreserve = 2");
        race(kind, acquire_and_release, holders);
        cr_expect_eq(shared_load(&holders->max_held), 2);
        cr_expect_eq(stats_of(holders->policy).in_use, 0);
    }
}
