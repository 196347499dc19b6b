#include "concurrency/scheduler/model_step.h"

struct model_limit reference_limit(const struct version *version)
{
    static const enum model_kind kinds[KEY_ALGORITHMS] = {
        [ALGORITHM_token_bucket] = TOKEN,  [ALGORITHM_leaky_bucket] = LEAKY,
        [ALGORITHM_fixed_window] = FIXED,  [ALGORITHM_anchored_window] = FIRST_REQUEST,
        [ALGORITHM_sliding_log] = LOG,     [ALGORITHM_sliding_counter] = COUNTER,
        [ALGORITHM_concurrency] = PERMITS,
    };
    enum model_kind kind = kinds[version->algorithm];
    int64_t count = (int64_t)version->count * 1000, queue = kind == LEAKY ? count - 1000 : 0;

    return (struct model_limit){kind, count, SECONDS(PERIOD_SECONDS), count - queue, queue};
}

static struct answer status_only(bool is_ok)
{
    return (struct answer){.status = is_ok ? RATEMAP_OK : RATEMAP_DENIED};
}

/* After a clock step, a tentative charge is not applied, but it may still open a window. */
static struct answer run_tentatively(const struct problem *problem, const struct event *event,
                                     struct model *model, int64_t now)
{
    int64_t cost = (int64_t)event->amount * 1000;

    if (problem->events.has_late_undo) {
        if (event->certainty == TENTATIVE)
            model_open_window(model, now);
    } else if (event->certainty == TENTATIVE) {
        if (!model_check(model, now, cost).allowed)
            return status_only(false);
        model_set_permit_id(model, event->permit);
    } else if (model->limit.kind == PERMITS) {
        model_release(model, now, event->permit);
    } else {
        model_refund(model, now, cost);
    }
    return status_only(true);
}

struct answer reference_run(const struct problem *problem, const struct event *event,
                            struct model *model, int64_t now)
{
    int64_t cost = (int64_t)event->amount * 1000;
    ratemap_decision decision;

    if (event->certainty >= TENTATIVE)
        return run_tentatively(problem, event, model, now);

    switch (event->verb) {
    case RESET:
        model_reset(model);
        return status_only(true);
    case RELEASE:
        return status_only(model_release(model, now, event->permit));
    case RENEW:
        return status_only(model_renew(model, now, event->permit));
    case APPLY:
        model_change(model, now, reference_limit(&problem->scenario->versions[event->amount]));
        return status_only(true);
    case PEEK:
        decision = model_peek(model, now, cost);
        break;
    case REFUND:
        decision = model_refund(model, now, cost);
        break;
    default:
        decision = (event->verb == CHECK ? model_check : model_charge)(model, now, cost);
        if (decision.allowed)
            model_set_permit_id(model, event->permit);
    }
    return answer_of(&decision);
}

static bool answers_match(const struct answer *a, const struct answer *b)
{
    if (b->limit == 0) /* there was no decision */
        return a->status == b->status;
    return a->status == b->status && a->reason == b->reason && a->limit == b->limit &&
           a->remaining == b->remaining && a->debt == b->debt &&
           a->retry_after_ns == b->retry_after_ns && a->reset_after_ns == b->reset_after_ns &&
           a->delay_ns == b->delay_ns && a->more_after_ns == b->more_after_ns;
}

bool reference_explains(const struct problem *problem, const struct event *event,
                        const struct answer *answer)
{
    if (event->certainty != ANSWERED)
        return answer->status == RATEMAP_OK;
    if (problem->events.has_late_undo)
        return answer->status == RATEMAP_OK && answer->remaining >= event->answer.remaining;
    return answers_match(answer, &event->answer);
}

bool reference_awaits_stamp(const struct event *event, const struct model *before,
                            const struct model *after)
{
    if ((after->limit.kind != LOG && after->limit.kind != PERMITS) || event->certainty >= TENTATIVE)
        return false;
    if (event->verb == APPLY)
        return before->limit.kind != after->limit.kind && after->charge_count > 0;
    return event->verb == CHECK || event->verb == CHARGE || event->verb == RENEW;
}
