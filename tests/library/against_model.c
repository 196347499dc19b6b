/* Seeded random sequences, in which every field of every decision must match the reference.
 * The table is resized now and then, which must not show.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/model.h"
#include "support/support.h"

SUITE(against_model);

#define KEYS  3
#define STEPS 6000

#define US ((int64_t)NS_PER_US)
#define MS ((int64_t)NS_PER_MS)

struct trial {
    struct model_limit limit;
    int64_t grid_ns;  /* times are multiples of this: the tick that the policy may round to */
    int64_t slack_ns; /* for a rate that mints no whole unit in a nanosecond */
    int64_t grain_milli;
};

static struct settings settings_for(const struct model_limit *limit)
{
    static const char *const names[] = {
        [TOKEN] = "token-bucket", [LEAKY] = "leaky-bucket",
        [FIXED] = "fixed-window", [FIRST_REQUEST] = "fixed-window\nalign = first-request",
        [LOG] = "sliding-log",    [COUNTER] = "sliding-counter",
    };
    char burst[40] = "", queue[40] = "";
    struct settings settings;

    if (limit->kind == TOKEN || limit->kind == LEAKY)
        snprintf(burst, sizeof burst, "burst = %.3f", (double)limit->burst_milli / 1000);
    if (limit->kind == LEAKY)
        snprintf(queue, sizeof queue, "queue = %.3f", (double)limit->queue_milli / 1000);
    snprintf(settings.text, sizeof settings.text,
             "algorithm = %.36s\nlimit = %.3f/%" PRId64 "ms\n%s\n%s", names[limit->kind],
             (double)limit->count_milli / 1000, limit->period_ns / MS, burst, queue);
    return settings;
}

static ratemap_policy *open_trial(const struct model_limit *limit)
{
    return open_policy("%s\nkeys = 4", settings_for(limit).text);
}

/* A window rounds a debt, and a log forgets the times of one, so those are forced only as far as
 * they stay exact. */
static bool stays_exact(const struct model *model, int64_t now, int64_t milli)
{
    static struct model copy;

    copy = *model;
    double debt = model_charge(&copy, now, milli).debt;
    if (model->limit.kind == TOKEN || model->limit.kind == LEAKY)
        return true;
    return model->limit.kind == LOG ? debt == 0 : debt < 0.5;
}

static int64_t random_cost_milli(uint64_t *seed, const struct trial *trial)
{
    uint64_t grains = (uint64_t)(model_capacity_milli(&trial->limit) / trial->grain_milli);
    const uint64_t bounds[] = {3, grains / 10 + 1, grains / 2 + 1, grains + grains / 8 + 2};
    uint64_t pick = random_below(seed, COUNT_OF(bounds) + 2);

    if (pick >= COUNT_OF(bounds))
        return 1000;
    return (int64_t)random_below(seed, bounds[pick]) * trial->grain_milli;
}

/* Often lands on the instant that the last decision named, or just before it. */
static int64_t random_pause(uint64_t *seed, const struct trial *trial, const ratemap_decision *last)
{
    int64_t period = trial->limit.period_ns;
    const int64_t pauses[] = {
        0,
        0,
        0,
        (int64_t)random_below(seed, (uint64_t)period / 16),
        (int64_t)random_below(seed, (uint64_t)period / 16),
        (int64_t)random_below(seed, random_below(seed, 3 * (uint64_t)period)),
        last->retry_after_ns,
        last->retry_after_ns - trial->grid_ns,
        last->more_after_ns,
        last->reset_after_ns - (int64_t)random_below(seed, 2) * trial->grid_ns,
    };
    int64_t pause = pauses[random_below(seed, COUNT_OF(pauses))];

    if (pause <= 0 || pause > DAYS(3))
        return 0;
    return (pause + trial->grid_ns - 1) / trial->grid_ns * trial->grid_ns;
}

static bool agree(const ratemap_decision *got, const ratemap_decision *want, int64_t slack_ns)
{
    return got->allowed == want->allowed && got->reason == want->reason &&
           got->limit == want->limit &&
           fabs(got->remaining - want->remaining) <= 1e-14 * want->limit &&
           fabs(got->debt - want->debt) <= 1e-14 * (want->limit + want->debt) &&
           llabs(got->retry_after_ns - want->retry_after_ns) <= slack_ns &&
           llabs(got->reset_after_ns - want->reset_after_ns) <= slack_ns &&
           llabs(got->more_after_ns - want->more_after_ns) <= slack_ns &&
           llabs(got->delay_ns - want->delay_ns) <= slack_ns;
}

static void show(const char *label, const ratemap_decision *decision)
{
    cr_log_error("%s: %s, remaining %.12f, retry %" PRId64 ", reset %" PRId64 ", more %" PRId64
                 ", delay %" PRId64,
                 label, ratemap_reason_name(decision->reason), decision->remaining,
                 decision->retry_after_ns, decision->reset_after_ns, decision->more_after_ns,
                 decision->delay_ns);
}

static void run_trial(const struct trial *trial, uint64_t first_seed)
{
    static struct model models[KEYS];
    ratemap_policy *policy = open_trial(&trial->limit);
    ratemap_decision got = {0}, want = {0};
    uint64_t seed = first_seed << 32;
    int64_t now = SECONDS(random_below(&seed, 2) * 1800000000);
    int denials = 0;

    for (size_t i = 0; i < KEYS; i++)
        models[i] = (struct model){.limit = trial->limit};
    for (int step = 0, which = 0; step < STEPS; step++) {
        which = random_below(&seed, 8) ? which : (int)random_below(&seed, KEYS);
        now += random_pause(&seed, trial, &want);

        const char key[] = {(char)('a' + which), '\0'};
        struct model *model = &models[which];
        int64_t milli = random_cost_milli(&seed, trial);
        uint64_t action = random_below(&seed, 100);

        if (action == 0) {
            *model = (struct model){.limit = trial->limit};
            cr_assert_eq(ratemap_reset(policy, key, 1), RATEMAP_OK);
        }
        if (action == 1 || action == 50)
            apply_policy(policy, "%s\nkeys = %d", settings_for(&trial->limit).text, 4 + step % 40);
        if (action < 10) {
            got = peek_at(policy, key, (double)milli / 1000, now);
            want = model_peek(model, now, milli);
        } else if (action < 20) {
            got = refund_at(policy, key, (double)milli / 1000, now);
            want = model_refund(model, now, milli);
        } else if (action < 26 && stays_exact(model, now, milli)) {
            got = charge_at(policy, key, (double)milli / 1000, now);
            want = model_charge(model, now, milli);
        } else {
            got = check_at(policy, key, (double)milli / 1000, now);
            want = model_check(model, now, milli);
        }
        denials += want.reason == RATEMAP_REASON_LIMIT;

        if (!agree(&got, &want, trial->slack_ns)) {
            show("library", &got);
            show("model", &want);
            cr_assert_fail("trial %" PRIu64 ", step %d, action %" PRIu64 ", cost %" PRId64,
                           first_seed, step, action, milli);
        }
    }
    cr_expect(denials > STEPS / 100 && denials < STEPS * 9 / 10, "trial %" PRIu64 " denied %d",
              first_seed, denials);
}

#define RUN_TRIALS(...)                                                                            \
    do {                                                                                           \
        const struct trial trials[] = {__VA_ARGS__};                                               \
        for (size_t i = 0; i < COUNT_OF(trials); i++)                                              \
            run_trial(&trials[i], i);                                                              \
    } while (0)

Test(against_model, token_bucket)
{
    RUN_TRIALS({{TOKEN, 3000, SECONDS(1), 3000, 0}, 1, 0, 1},
               {{TOKEN, 500, SECONDS(1), 30000, 0}, 1, 0, 1},
               {{TOKEN, 7000, SECONDS(60), 2500, 0}, 1, 0, 1},
               {{TOKEN, 200000, DAYS(1), 20000, 0}, 1, 0, 1},
               {{TOKEN, 1000, 13 * MS, 1000, 0}, 1, 0, 1},
               {{TOKEN, 9999000, SECONDS(1), 9999000, 0}, US, 1, 1},
               {{TOKEN, 1234567, SECONDS(61), 1000000, 0}, MS, 1, 1},
               {{TOKEN, 1000000000, SECONDS(1), 1000000000, 0}, 1, 0, 1},
               {{TOKEN, 10000000000000, SECONDS(1), 1000000000000000, 0}, 1, 0, 1000});
}

Test(against_model, leaky_bucket)
{
    RUN_TRIALS({{LEAKY, 10000, SECONDS(1), 1000, 3000}, 1, 0, 1},
               {{LEAKY, 3000, SECONDS(7), 2000, 0}, 1, 0, 1},
               {{LEAKY, 9999000, SECONDS(1), 500, 9999000}, US, 1, 1});
}

Test(against_model, fixed_window)
{
    RUN_TRIALS({{FIXED, 1000, MS, 0, 0}, 1, 0, 1}, {{FIXED, 10000, SECONDS(7), 0, 0}, 1, 0, 1},
               {{FIXED, 4000000, DAYS(1), 0, 0}, 1, 0, 1},
               {{FIXED, 1000000000000000, SECONDS(60), 0, 0}, 1, 0, 10});
}

Test(against_model, fixed_window_from_the_first_request)
{
    RUN_TRIALS({{FIRST_REQUEST, 2000, MS, 0, 0}, US, 0, 1},
               {{FIRST_REQUEST, 10000, SECONDS(7), 0, 0}, US, 0, 1},
               {{FIRST_REQUEST, 4000000, DAYS(1), 0, 0}, MS, 0, 1},
               {{FIRST_REQUEST, 16000000000, DAYS(2), 0, 0}, SECONDS(1), 0, 1000});
}

Test(against_model, sliding_log)
{
    RUN_TRIALS({{LOG, 1000, MS, 0, 0}, US, 0, 1}, {{LOG, 7000, SECONDS(10), 0, 0}, US, 0, 1},
               {{LOG, 16000, SECONDS(900), 0, 0}, US, 0, 1},
               {{LOG, 200000, DAYS(1), 0, 0}, US, 0, 1},
               {{LOG, 16000000, SECONDS(1), 0, 0}, US, 0, 1});
}

Test(against_model, sliding_counter)
{
    RUN_TRIALS({{COUNTER, 1000, MS, 0, 0}, 1, 0, 1}, {{COUNTER, 10000, SECONDS(7), 0, 0}, 1, 0, 1},
               {{COUNTER, 4000000, DAYS(1), 0, 0}, 1, 0, 1},
               {{COUNTER, 16000000000, SECONDS(60), 0, 0}, 1, 0, 1000});
}

static int64_t random_magnitude(uint64_t *seed, int digits_max)
{
    return 1 + (int64_t)random_below(
                   seed, (uint64_t)pow(10, 1 + (double)random_below(seed, (uint64_t)digits_max)));
}

/* Any rate, at any nanosecond: here the model can be up to a tick away, but the promise holds. */
Test(against_model, a_buckets_retry_after_is_true_and_within_a_microsecond_of_exact)
{
    uint64_t seed = 0;

    for (int round = 0; round < 400; round++) {
        static struct model model;
        model = (struct model){.limit = {TOKEN, random_magnitude(&seed, 9) * 1000,
                                         (100 + random_magnitude(&seed, 8)) * MS,
                                         random_magnitude(&seed, 6) * 1000, 0}};
        ratemap_policy *policy = open_trial(&model.limit);
        int64_t now = (int64_t)random_below(&seed, UINT64_C(1) << 62);

        cr_assert(check_at(policy, "key", (double)model.limit.burst_milli / 1000, now).allowed);
        model_check(&model, now, model.limit.burst_milli);
        int64_t wait = check_at(policy, "key", 1, now).retry_after_ns;

        cr_assert_leq(llabs(wait - model_check(&model, now, 1000).retry_after_ns), US, "%d", round);
        cr_assert(!check_at(policy, "key", 1, now + wait - 1).allowed, "round %d", round);
        cr_assert(check_at(policy, "key", 1, now + wait).allowed, "round %d", round);
    }
}
