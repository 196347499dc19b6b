#include "support/reference_model.h"

#include <assert.h>
#include <string.h>

void model_copy(struct model *to, const struct model *from)
{
    memcpy(to, from, offsetof(struct model, charges) + from->charge_count * sizeof *from->charges);
}

static bool is_bucket(const struct model_limit *limit)
{
    return limit->kind == TOKEN || limit->kind == LEAKY;
}

int64_t model_capacity_milli(const struct model_limit *limit)
{
    return is_bucket(limit) ? limit->burst_milli + limit->queue_milli : limit->count_milli;
}

static exact scaled(const struct model *model, int64_t milli)
{
    return (exact)milli * model->limit.period_ns;
}

static exact backlog(const struct model *model, exact now)
{
    exact left = model->backlog - (now - model->backlog_at) * model->limit.count_milli;
    return left > 0 ? left : 0;
}

static bool counts(const struct model *model, size_t charge, exact now)
{
    int64_t at = model->charges[charge].at, period = model->limit.period_ns;

    switch (model->limit.kind) {
    case FIXED:
        return at / period == now / period;
    case FIRST_REQUEST:
        return now < (exact)model->charges[0].at + period;
    case LOG:
    case PERMITS:
        return at > now - period;
    default:
        return at / period + 1 >= now / period;
    }
}

static exact used(const struct model *model, exact now)
{
    int64_t period = model->limit.period_ns, current = 0, previous = 0;

    if (is_bucket(&model->limit))
        return backlog(model, now);
    for (size_t i = 0; i < model->charge_count; i++) {
        bool is_previous =
            model->limit.kind == COUNTER && model->charges[i].at / period != now / period;
        if (counts(model, i, now))
            *(is_previous ? &previous : &current) += model->charges[i].milli;
    }
    int64_t whole_previous = (int64_t)(previous * (period - now % period) / period / 1000);
    return scaled(model, whole_previous * 1000 + current);
}

typedef bool condition(const struct model *model, exact now, int64_t milli);

static bool uses_at_most(const struct model *model, exact now, int64_t milli)
{
    return used(model, now) <= scaled(model, milli);
}

static bool is_empty(const struct model *model, exact now, int64_t unused)
{
    (void)unused;
    if (is_bucket(&model->limit))
        return backlog(model, now) == 0;
    return model->charge_count == 0 || !counts(model, model->charge_count - 1, now);
}

static int64_t time_until(condition *holds, const struct model *model, int64_t now, int64_t milli)
{
    int64_t low = 0, high = is_bucket(&model->limit) ? INT64_MAX : 2 * model->limit.period_ns;

    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (holds(model, (exact)now + middle, milli))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void describe(const struct model *model, int64_t now, ratemap_decision *decision)
{
    int64_t capacity = model_capacity_milli(&model->limit);
    exact remaining = scaled(model, capacity) - used(model, now);
    exact debt = remaining < 0 ? -remaining : 0;

    remaining += debt;
    int64_t next_whole = (int64_t)(remaining / scaled(model, 1000) + 1) * 1000;

    decision->limit = (double)capacity / 1000;
    decision->remaining = (double)remaining / (double)scaled(model, 1000);
    decision->debt = (double)debt / (double)scaled(model, 1000);
    decision->reset_after_ns = time_until(is_empty, model, now, 0);
    decision->more_after_ns =
        time_until(uses_at_most, model, now, next_whole < capacity ? capacity - next_whole : 0);
}

static void charge(struct model *model, int64_t now, int64_t milli)
{
    if (is_bucket(&model->limit)) {
        model->backlog = backlog(model, now) + scaled(model, milli);
        model->backlog_at = now;
        return;
    }

    size_t kept = 0;
    for (size_t i = 0; i < model->charge_count; i++) {
        if (counts(model, i, now))
            model->charges[kept++] = model->charges[i];
    }
    assert(kept < MODEL_CHARGES_MAX);
    model->charges[kept] = (struct model_charge){now, milli, -1};
    model->charge_count = kept + 1;
}

static int64_t rounded_cost(const struct model *model, int64_t milli)
{
    bool is_whole = model->limit.kind == LOG || model->limit.kind == PERMITS;
    return is_whole ? (milli + 999) / 1000 * 1000 : milli;
}

ratemap_decision model_check(struct model *model, int64_t now, int64_t cost_milli)
{
    int64_t cost = rounded_cost(model, cost_milli);
    int64_t room = model_capacity_milli(&model->limit) - cost;
    ratemap_decision decision = {.allowed = cost == 0 || uses_at_most(model, now, room)};

    if (room < 0) {
        decision.reason = RATEMAP_REASON_TOO_COSTLY;
        decision.retry_after_ns = RATEMAP_NEVER;
    } else if (!decision.allowed) {
        decision.reason = RATEMAP_REASON_LIMIT;
        decision.retry_after_ns = time_until(uses_at_most, model, now, room);
    } else if (cost > 0) {
        charge(model, now, cost);
    }
    if (decision.allowed && model->limit.kind == LEAKY)
        decision.delay_ns = time_until(uses_at_most, model, now, model->limit.burst_milli);
    describe(model, now, &decision);
    return decision;
}

ratemap_decision model_peek(const struct model *model, int64_t now, int64_t cost_milli)
{
    struct model copy;

    model_copy(&copy, model);
    ratemap_decision decision = model_check(&copy, now, cost_milli);
    describe(model, now, &decision);
    return decision;
}

ratemap_decision model_charge(struct model *model, int64_t now, int64_t cost_milli)
{
    ratemap_decision decision = {.allowed = true};

    if (cost_milli > 0)
        charge(model, now, rounded_cost(model, cost_milli));
    describe(model, now, &decision);
    return decision;
}

ratemap_decision model_refund(struct model *model, int64_t now, int64_t cost_milli)
{
    ratemap_decision decision = {.allowed = true};
    int64_t left = rounded_cost(model, cost_milli);
    exact lowered = backlog(model, now) - scaled(model, left);

    model->backlog = lowered > 0 ? lowered : 0;
    model->backlog_at = now;
    while (left > 0 && model->charge_count > 0 && counts(model, model->charge_count - 1, now)) {
        int64_t *newest = &model->charges[model->charge_count - 1].milli;
        int64_t taken = left < *newest ? left : *newest;
        left -= taken;
        *newest -= taken;
        model->charge_count -= *newest == 0;
    }
    describe(model, now, &decision);
    return decision;
}

void model_reset(struct model *model)
{
    model->backlog = 0;
    model->charge_count = 0;
}

void model_change(struct model *model, int64_t now, struct model_limit limit)
{
    exact period = model->limit.period_ns;
    int64_t milli = (int64_t)((used(model, now) + period - 1) / period);

    assert(limit.period_ns == period);
    if (limit.kind == model->limit.kind && !is_bucket(&limit)) {
        model->limit = limit;
        return;
    }
    model_reset(model);
    model->limit = limit;
    model_charge(model, now, milli);
}

void model_open_window(struct model *model, int64_t now)
{
    if (model->limit.kind == FIRST_REQUEST)
        charge(model, now, 0);
}

void model_set_permit_id(struct model *model, int permit)
{
    if (model->limit.kind == PERMITS && permit >= 0)
        model->charges[model->charge_count - 1].permit = permit;
}

/* Returns its amount, or 0 if it was not held. */
static int64_t take_permit(struct model *model, int64_t now, int permit)
{
    for (size_t i = 0; permit >= 0 && i < model->charge_count; i++) {
        struct model_charge held = model->charges[i];
        if (held.permit == permit && counts(model, i, now)) {
            memmove(&model->charges[i], &model->charges[i + 1],
                    (--model->charge_count - i) * sizeof held);
            return held.milli;
        }
    }
    return 0;
}

bool model_release(struct model *model, int64_t now, int permit)
{
    return take_permit(model, now, permit) > 0;
}

bool model_renew(struct model *model, int64_t now, int permit)
{
    int64_t milli = take_permit(model, now, permit);

    if (milli > 0) {
        charge(model, now, milli);
        model_set_permit_id(model, permit);
    }
    return milli > 0;
}
