/* Ends a check with its request, and lets the check's permits outlive that request. */
#include "request.h"

/* The check is in the request's pool, so this is a copy of its decisions. */
struct permits {
    unsigned references;
    ratemap_worker_ref *ref; /* keeps the decisions' policies valid */
    size_t count;
    ratemap_decision each[];
};

static void end_check(void *argument)
{
    const struct held_check *held = argument;

    if (held->check->needs_response) /* no header was sent */
        settle_request(held->request, held->check);
    ratemap_worker_end(held->check, held->permits ? RATEMAP_END_KEEP_PERMITS : 0);
    if (held->permits)
        permits_release(held->permits);
    ratemap_worker_ref_release(held->ref);
}

/* nginx destroys the pool however the request ends, so the check is always ended. */
bool permits_end_with_request(ngx_http_request_t *r, struct request_state *state)
{
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, sizeof(struct held_check));

    if (!cleanup) {
        ratemap_worker_end(state->check, 0);
        return false;
    }
    cleanup->handler = end_check;
    state->held = cleanup->data;
    *state->held = (struct held_check){state->check, ratemap_worker_ref_retain(state->check->ref),
                                       .request = r};
    return true;
}

int64_t permits_left_ms(const struct request_state *state)
{
    const ratemap_worker_check *check = state->check;
    int64_t hold_ns = 0;

    for (size_t i = 0; check->has_decision && i < check->count; i++) {
        if (ratemap_permit_count(&check->each[i], 1) > 0)
            hold_ns = ngx_max(hold_ns, check->each[i].window_ns);
    }
    return hold_ns / NS_PER_MS - (int64_t)(ngx_current_msec - state->decided_at_ms);
}

struct permits *permits_retain(struct held_check *held)
{
    const ratemap_worker_check *check = held->check;
    size_t bytes = check->count * sizeof *check->each;

    if (!held->permits) {
        held->permits = ngx_alloc(sizeof(struct permits) + bytes, ngx_cycle->log);
        if (!held->permits)
            return NULL;
        *held->permits = (struct permits){1, ratemap_worker_ref_retain(held->ref), check->count};
        memcpy(held->permits->each, check->each, bytes);
    }
    held->permits->references++;
    return held->permits;
}

void permits_release(struct permits *permits)
{
    if (--permits->references > 0)
        return;
    ratemap_release_all(permits->each, permits->count);
    ratemap_worker_ref_release(permits->ref);
    ngx_free(permits);
}
