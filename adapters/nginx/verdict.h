/* What the limiter has made of a request. A request gets one at most, and so is charged once.
 *
 * nginx clears a module's context at each internal redirect. It keeps the variables, and shares
 * them with subrequests, so the verdict lives in the place of one that nobody can name.
 */
#pragma once

#include "../../tools/common/decision.h"
#include "../../tools/common/outcome.h"
#include "lifecycle.h"

struct verdict {
    enum outcome outcome;
    unsigned era; /* the limiter's, when the handles below were taken */
    ngx_msec_t decided_at_ms;
    ratemap_route *route;
    ratemap_decision decision;
    ratemap_decision *each; /* NULL unless there are several keys */
    size_t count;
    ngx_str_t keys[];
};

INTERNAL extern ngx_uint_t verdict_slot;

INTERNAL bool verdict_reserve_slot(ngx_conf_t *cf, ngx_uint_t *slot);

/* These four give NGX_DECLINED if the request may go on, NGX_DONE if it has been put to wait, or
 * else the status to answer it with. */

/* Acts on the decision, and on `status`, which came with it. */
INTERNAL ngx_int_t verdict_settle(ngx_http_request_t *r, struct verdict *verdict, int status);

/* For a request that is not checked: the library gave `error`; the limiter is out of order, which
 * has been logged; or the client is at fault. */
INTERNAL ngx_int_t verdict_on_error(ngx_http_request_t *r, int error);
INTERNAL ngx_int_t verdict_on_failure(ngx_http_request_t *r);
INTERNAL ngx_int_t verdict_on_bad_request(ngx_http_request_t *r, const char *why);

/* NULL if there is none yet. */
static inline struct verdict *verdict_of(const ngx_http_request_t *r)
{
    return (struct verdict *)r->variables[verdict_slot].data;
}

/* Whether the routes have been tried. An error page makes a GET of any request, and that must not
 * match where the request itself did not. */
static inline bool verdict_note_routes_tried(ngx_http_request_t *r)
{
    bool was_noted = r->variables[verdict_slot].len;

    r->variables[verdict_slot].len = 1;
    return was_noted;
}

static inline bool verdict_has_decision(const struct verdict *verdict)
{
    return verdict && verdict->era == limiter.era &&
           (verdict->outcome == OUTCOME_PASSED || verdict->outcome == OUTCOME_DELAYED ||
            verdict->outcome == OUTCOME_REJECTED);
}

/* verdict_settle for one key, which usually leaves nothing to do. */
static inline ngx_int_t verdict_settle_one(ngx_http_request_t *r, struct verdict *verdict,
                                           int status)
{
    const ratemap_decision *decision = &verdict->decision;

    if (status != RATEMAP_OK || decision->reason != RATEMAP_REASON_OK || decision->delay_ns != 0 ||
        decision_has_permit(decision))
        return verdict_settle(r, verdict, status);
    verdict->outcome = OUTCOME_PASSED;
    verdict->decided_at_ms = ngx_current_msec;
    return NGX_DECLINED;
}

/* Gives the request its verdict, in one allocation, with a copy of the keys; or gives NULL. */
static inline struct verdict *verdict_begin(ngx_http_request_t *r, const ratemap_request *requests,
                                            size_t count)
{
    size_t decisions = count > 1 ? count : 0;
    size_t bytes = sizeof(struct verdict) + decisions * sizeof(ratemap_decision);

    for (size_t i = 0; i < count; i++)
        bytes += sizeof(ngx_str_t) + requests[i].key_len;
    struct verdict *verdict = ngx_palloc(r->pool, bytes);
    if (!verdict)
        return NULL;

    ratemap_decision *each = (ratemap_decision *)(verdict->keys + count);
    u_char *key = (u_char *)(each + decisions);
    for (size_t i = 0; i < count; i++) {
        verdict->keys[i] = (ngx_str_t){requests[i].key_len, key};
        key = ngx_cpymem(key, requests[i].key, requests[i].key_len);
    }
    verdict->outcome = OUTCOME_ERROR;
    verdict->era = limiter.era;
    verdict->route = NULL;
    verdict->each = decisions ? each : NULL;
    verdict->count = count;
    r->variables[verdict_slot].data = (u_char *)verdict;
    return verdict;
}
