#include "support/model_comparison.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define KEYS 3

struct settings model_settings(const struct model_limit *limit)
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

/* A window rounds its debt and a log drops the times of its debt, so a charge is forced only if the
 * result stays exact. */
static bool stays_exact(const struct model *model, int64_t now, int64_t milli)
{
    static struct model copy;

    copy = *model;
    double debt = model_charge(&copy, now, milli).debt;
    if (model->limit.kind == TOKEN || model->limit.kind == LEAKY)
        return true;
    return model->limit.kind == LOG ? debt == 0 : debt < 0.5;
}

static int64_t random_cost_milli(uint64_t *seed, const struct model_case *model_case)
{
    uint64_t grains =
        (uint64_t)(model_capacity_milli(&model_case->limit) / model_case->grain_milli);
    const uint64_t bounds[] = {3, grains / 10 + 1, grains / 2 + 1, grains + grains / 8 + 2};
    uint64_t pick = random_below(seed, COUNT_OF(bounds) + 2);

    if (pick >= COUNT_OF(bounds))
        return 1000;
    return (int64_t)random_below(seed, bounds[pick]) * model_case->grain_milli;
}

/* The pause often ends exactly at, or just before, a time that the last decision reported. */
static int64_t random_pause(uint64_t *seed, const struct model_case *model_case,
                            const ratemap_decision *last)
{
    int64_t period = model_case->limit.period_ns;
    const int64_t pauses[] = {
        0,
        0,
        0,
        (int64_t)random_below(seed, (uint64_t)period / 16),
        (int64_t)random_below(seed, (uint64_t)period / 16),
        (int64_t)random_below(seed, random_below(seed, 3 * (uint64_t)period)),
        last->retry_after_ns,
        last->retry_after_ns - model_case->grid_ns,
        last->more_after_ns,
        last->reset_after_ns - (int64_t)random_below(seed, 2) * model_case->grid_ns,
    };
    int64_t pause = pauses[random_below(seed, COUNT_OF(pauses))];

    if (pause <= 0 || pause > DAYS(3))
        return 0;
    return (pause + model_case->grid_ns - 1) / model_case->grid_ns * model_case->grid_ns;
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

void run_model_case(const struct model_case *model_case, struct tested_policy tested,
                    uint64_t first_seed)
{
    static struct model models[KEYS];
    ratemap_policy *policy = tested.policy;
    ratemap_decision got = {0}, want = {0};
    uint64_t seed = first_seed << 32;
    int64_t now = tested.first_ns;
    int denials = 0;

    for (size_t i = 0; i < KEYS; i++)
        models[i] = (struct model){.limit = model_case->limit};
    for (int step = 0, which = 0; step < tested.steps; step++) {
        which = random_below(&seed, 8) ? which : (int)random_below(&seed, KEYS);
        now += random_pause(&seed, model_case, &want);
        if (tested.set_clock)
            tested.set_clock(now);

        const char key[] = {(char)('a' + which), '\0'};
        struct model *model = &models[which];
        int64_t milli = random_cost_milli(&seed, model_case);
        uint64_t action = random_below(&seed, 100);

        if (action == 0) {
            *model = (struct model){.limit = model_case->limit};
            cr_assert_eq(ratemap_reset(policy, key, 1), RATEMAP_OK);
        }
        if (action == 1 || action == 50)
            tested.resize(policy, model_settings(&model_case->limit).text, 4 + step % 40);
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

        if (!agree(&got, &want, model_case->slack_ns)) {
            show("library", &got);
            show("model", &want);
            cr_assert_fail("case %" PRIu64 ", step %d, action %" PRIu64 ", cost %" PRId64,
                           first_seed, step, action, milli);
        }
    }
    cr_expect(denials > tested.steps / 100 && denials < tested.steps * 9 / 10,
              "case %" PRIu64 " denied %d", first_seed, denials);
}
