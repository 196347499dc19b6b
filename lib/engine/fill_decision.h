/* Fills in a public ratemap_decision. All of the divisions in a check are here. */
#pragma once

#include <string.h>

#include "engine/view.h"

static inline int64_t clamp_wait(uint64_t wait_ns)
{
    return (int64_t)min_u64(wait_ns, INT64_MAX);
}

static inline double units_to_tokens(const struct params *params, uint64_t units)
{
    return (double)(int64_t)units / (double)(int64_t)params->units_per_token;
}

/* Starts a decision with nothing remaining and no waiting times. */
static inline void decision_init(const struct view *view, bool allowed, ratemap_reason reason,
                                 ratemap_decision *out)
{
    /* Set each field, so that the compiler can drop the stores that the caller overwrites. */
    out->status = allowed ? RATEMAP_OK : RATEMAP_DENIED;
    out->allowed = allowed;
    out->reason = reason;
    out->policy = view->handle;
    out->limit = view->limit;
    out->remaining = 0;
    out->retry_after_ns = out->reset_after_ns = out->delay_ns = out->more_after_ns = 0;
    out->window_ns = (int64_t)view->params.window_ns;
    out->debt = 0;
    out->permit = (ratemap_permit){{0}};
    out->ticket = (ratemap_ticket){0};
    memset(out->reserved, 0, sizeof out->reserved);
}

/* Returns the time until the remaining amount reaches the next whole token, or the capacity. */
static ALWAYS_INLINE uint64_t wait_for_more(const struct algorithm *algorithm,
                                            const struct params *params, struct record record,
                                            uint64_t now, struct usage usage)
{
    if (usage.less_after_ns > 0 && usage.used <= params->capacity)
        return usage.less_after_ns;

    uint64_t remaining = subtract_or_zero(params->capacity, usage.used);
    uint64_t more = min_u64(round_down_to_tokens(params, remaining) + params->units_per_token,
                            params->capacity);
    return more > remaining ? algorithm->wait(params, record, now, more) : 0;
}

/* `out` is written last, because the compiler must assume that it aliases the parameters. */
static ALWAYS_INLINE void decision_set(const struct algorithm *algorithm, const struct view *view,
                                       struct record record, uint64_t now, struct usage usage,
                                       ratemap_reason reason, ratemap_decision *out)
{
    const struct params *params = &view->params;
    uint64_t remaining = subtract_or_zero(params->capacity, usage.used);
    uint64_t more_after_ns = wait_for_more(algorithm, params, record, now, usage);
    uint64_t debt = subtract_or_zero(usage.used, params->capacity);
    double tokens = units_to_tokens(params, remaining);

    decision_init(view, reason == RATEMAP_REASON_OK, reason, out);
    out->remaining = tokens;
    out->reset_after_ns = clamp_wait(usage.reset_after_ns);
    out->more_after_ns = clamp_wait(more_after_ns);
    if (unlikely(debt > 0))
        out->debt = units_to_tokens(params, debt);

    uint64_t window_ns = algorithm->window_length ? algorithm->window_length(params, now) : 0;
    if (unlikely(window_ns > 0))
        out->window_ns = (int64_t)window_ns;
}

static ALWAYS_INLINE void decision_set_usage(const struct algorithm *algorithm,
                                             const struct view *view, struct record record,
                                             uint64_t now, ratemap_reason reason,
                                             ratemap_decision *out)
{
    decision_set(algorithm, view, record, now, algorithm->usage(&view->params, record, now), reason,
                 out);
}

static ALWAYS_INLINE void decision_set_denied(const struct algorithm *algorithm,
                                              const struct view *view, struct record record,
                                              uint64_t now, uint64_t cost, ratemap_decision *out)
{
    const struct params *params = &view->params;
    bool can_fit = cost <= params->capacity;
    int64_t retry_after_ns =
        can_fit ? clamp_wait(algorithm->wait(params, record, now, cost)) : RATEMAP_NEVER;

    decision_set_usage(algorithm, view, record, now,
                       can_fit ? RATEMAP_REASON_LIMIT : RATEMAP_REASON_TOO_COSTLY, out);
    out->retry_after_ns = retry_after_ns;
}

static inline void decision_set_error(ratemap_policy *policy, int status, ratemap_decision *out)
{
    *out = (ratemap_decision){.status = status, .policy = policy};
}
