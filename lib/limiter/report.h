/* Filling in a decision. All the divisions of a check are here. */
#pragma once

#include <string.h>

#include "limiter/view.h"

static inline int64_t report_wait(uint64_t wait_ns)
{
    return (int64_t)min_u64(wait_ns, INT64_MAX);
}

static inline double report_amount(const struct params *params, uint64_t units)
{
    return (double)(int64_t)units / (double)(int64_t)params->units_per_token;
}

/* A decision with nothing remaining and no waits. */
static inline void report_start(const struct view *view, bool allowed, ratemap_reason reason,
                                ratemap_decision *out)
{
    /* Field by field: gcc clears a whole struct with `rep stos`, which is slow to start. */
    out->status = allowed ? RATEMAP_OK : RATEMAP_DENIED;
    out->allowed = allowed;
    out->reason = reason;
    out->policy = view->handle;
    out->limit = report_amount(&view->params, view->params.capacity);
    out->remaining = 0;
    out->retry_after_ns = out->reset_after_ns = out->delay_ns = out->more_after_ns = 0;
    out->window_ns = report_wait(view->params.window_ns);
    out->debt = 0;
    out->permit = (ratemap_permit){{0}};
    memset(out->reserved, 0, sizeof out->reserved);
}

static ALWAYS_INLINE void report_usage(const struct algorithm *algorithm,
                                       const struct params *params, struct record record,
                                       uint64_t now, ratemap_decision *out)
{
    struct usage usage = algorithm->usage(params, record, now);
    uint64_t remaining = subtract_or_zero(params->capacity, usage.used);
    uint64_t next_token = remaining - remaining % params->units_per_token + params->units_per_token;
    uint64_t more = min_u64(next_token, params->capacity);

    out->remaining = report_amount(params, remaining);
    out->reset_after_ns = report_wait(usage.reset_after_ns);
    if (unlikely(usage.used > params->capacity))
        out->debt = report_amount(params, usage.used - params->capacity);
    if (more > remaining)
        out->more_after_ns = report_wait(algorithm->wait(params, record, now, more));
}

static ALWAYS_INLINE void report_admitted(const struct algorithm *algorithm,
                                          const struct view *view, struct record record,
                                          uint64_t now, ratemap_decision *out)
{
    report_start(view, true, RATEMAP_REASON_OK, out);
    report_usage(algorithm, &view->params, record, now, out);
}

static ALWAYS_INLINE void report_denied(const struct algorithm *algorithm, const struct view *view,
                                        struct record record, uint64_t now, uint64_t cost,
                                        ratemap_decision *out)
{
    const struct params *params = &view->params;
    bool can_fit = cost <= params->capacity;

    report_start(view, false, can_fit ? RATEMAP_REASON_LIMIT : RATEMAP_REASON_TOO_COSTLY, out);
    report_usage(algorithm, params, record, now, out);
    out->retry_after_ns =
        can_fit ? report_wait(algorithm->wait(params, record, now, cost)) : RATEMAP_NEVER;
}

static inline void report_error(ratemap_policy *policy, int status, ratemap_decision *out)
{
    *out = (ratemap_decision){.status = status, .policy = policy};
}
