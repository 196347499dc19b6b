/* Decides when a request is checked, and follows it through internal redirects.
 *
 * There are two steps, before and after authentication, and each charges a request at most once.
 * Apache runs header_parser before access checks, and again after an internal redirect. However,
 * MultiViews (in type_checker), DirectoryIndex and FallbackResource (in fixups) move a request to
 * other sections without running it. So the first and the last fixups hook check again.
 */
#include "module.h"

/* This is only logged. It is nginx's status for a disconnect, which log tools recognise. */
#define STATUS_CLIENT_CLOSED 499

/* Shared by a request and its internal redirects. Subrequests have none. */
struct state {
    ratemap_worker_check *checks[STEPS];  /* NULL until a limit applies */
    const request_rec *charged[STEPS];    /* the request that each check was made for */
    const struct rule_set *tried[STEPS];  /* since the last redirect */
    const ratemap_worker_check *reported; /* the check that `response` describes */
    bool is_refused;
    struct body body;
    struct response response;
};

static struct state *state_of(const request_rec *r)
{
    return r ? ap_get_module_config(r->request_config, &ratemap_module) : NULL;
}

static struct state *create_state(request_rec *r)
{
    struct state *state = apr_palloc(r->pool, sizeof *state);

    memset(state, 0, offsetof(struct state, response.headers));

    /* If an ErrorDocument fails, Apache responds from an earlier request in the chain. */
    for (; r; r = r->prev)
        ap_set_module_config(r->request_config, &ratemap_module, state);
    return state;
}

static void end_check(ratemap_worker_check *check, bool refunds)
{
    ratemap_worker_end(check, refunds ? RATEMAP_END_REFUND : 0);
}

/* If both steps admit the request, the client is told about the one with less remaining. */
static bool is_tighter(const ratemap_worker_check *check, const ratemap_worker_check *other)
{
    if (!other || !other->has_decision)
        return true;
    return check->has_decision && check->decision.remaining < other->decision.remaining;
}

static int handle_outcome(request_rec *r, struct state *state, const ratemap_worker_check *check)
{
    bool has_disconnected =
        check->outcome == RATEMAP_OUTCOME_DELAYED && !delay_wait(r->connection, check->wait_ns);

    if (check->outcome == RATEMAP_OUTCOME_REJECTED)
        ap_log_rerror(APLOG_MARK, APLOG_INFO, 0, r, "denied by policy %s: %s",
                      ratemap_policy_name(check->decision.policy),
                      ratemap_reason_name(check->decision.reason));

    state->is_refused = has_disconnected || check->http_status;
    if (state->is_refused || is_tighter(check, state->reported)) {
        state->reported = check;
        response_update(&state->response, check, r->pool);
        response_set_variables(&state->response, r);
    }
    if (!state->is_refused)
        return DECLINED;

    /* Keep a charge from before a redirect. It may have paid for work, such as a password check. */
    ratemap_http_response refusal = {sizeof refusal,
                                     .status = has_disconnected ? 0 : check->http_status};
    for (size_t i = 0; i < STEPS; i++) {
        bool refunds = !has_disconnected && state->charged[i] == r;

        if (!refunds)
            ratemap_worker_respond(state->checks[i], &refusal);
        end_check(state->checks[i], refunds);
    }

    if (has_disconnected) {
        r->connection->aborted = 1;
        r->connection->keepalive = AP_CONN_CLOSE;
        r->status = STATUS_CLIENT_CLOSED;
        return DONE;
    }
    response_refuse(&state->response, check, r);
    r->status =
        HTTP_OK; /* or Apache would treat the refusal as a failed ErrorDocument and hide it */
    return check->http_status;
}

static int run_step(request_rec *r, enum step step)
{
    const struct section *section = ap_get_module_config(r->per_dir_config, &ratemap_module);
    struct rule_set *set = section->steps ? &section->steps[step] : NULL;

    if (!set || r->main || (!set->uses_routes && set->count == 0))
        return DECLINED;

    struct state *state = state_of(r) ? state_of(r) : create_state(r);
    if (state->is_refused || state->checks[step] || state->tried[step] == set)
        return DECLINED;

    state->tried[step] = set;
    state->charged[step] = r;

    int status = check_begin(r, section, set, &state->body, &state->checks[step]);
    if (status != OK) {
        state->is_refused = true;
        return status;
    }
    return state->checks[step] ? handle_outcome(r, state, state->checks[step]) : DECLINED;
}

static int check_before_auth(request_rec *r)
{
    return run_step(r, BEFORE_AUTH);
}

static int check_after_auth(request_rec *r)
{
    int status = run_step(r, BEFORE_AUTH);

    /* An ErrorDocument can inherit the user name that came with a wrong password. Charging that
     * name would let anyone spend any user's quota. */
    bool is_user_unverified =
        r->status != HTTP_OK && r->user && r->prev && r->user == r->prev->user;
    return status != DECLINED || is_user_unverified ? status : run_step(r, AFTER_AUTH);
}

static int follow_redirect(request_rec *r)
{
    struct state *state = state_of(r->prev);

    if (state) {
        ap_set_module_config(r->request_config, &ratemap_module, state);
        memset(state->tried, 0, sizeof state->tried);
        response_set_variables(&state->response, r); /* Apache renamed them to REDIRECT_* */
        body_insert_filter(&state->body, r);
    }
    return DECLINED;
}

/* After `Upgrade: h2c`, the request starts again as a stream and is charged again, while this one
 * lasts as long as the connection. After a redirect the stream has another target: do not refund.
 */
static int switch_protocol(conn_rec *c, request_rec *r, server_rec *server, const char *protocol)
{
    struct state *state = state_of(r);

    (void)c, (void)server, (void)protocol;
    for (size_t i = 0; state && i < STEPS; i++)
        end_check(state->checks[i], !r->prev);
    return DECLINED;
}

static bool has_permits(const ratemap_worker_check *check)
{
    return check && check->needs_end && ratemap_permit_count(check->each, check->count) > 0;
}

/* Only routes need the response, and they are checked before authentication. */
static ratemap_worker_check *unsettled_check(const struct state *state)
{
    ratemap_worker_check *check = state ? state->checks[BEFORE_AUTH] : NULL;

    return check && check->needs_response ? check : NULL;
}

/* A response can bypass the filters, as a WebSocket does. */
static int settle_at_end(request_rec *r)
{
    ratemap_worker_check *check = unsettled_check(state_of(r));

    if (check)
        settle_request(r, check);
    else if (!state_of(r) && ap_is_HTTP_ERROR(r->status))
        settle_warn_if_missed(r);
    return DECLINED;
}

static void insert_filter(request_rec *r)
{
    struct state *state = state_of(r);

    if (!state)
        return;
    body_insert_filter(&state->body, r);
    if (unsettled_check(state))
        settle_insert_filter(unsettled_check(state), r);
    response_insert_filter(&state->response, r);
    if (has_permits(state->checks[BEFORE_AUTH]) || has_permits(state->checks[AFTER_AUTH]))
        drain_insert_filter(r);
}

void request_register_hooks(void)
{
    ap_hook_header_parser(check_before_auth, NULL, NULL, APR_HOOK_LAST); /* after SetEnvIf */
    ap_hook_fixups(check_after_auth, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_fixups(check_after_auth, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_post_read_request(follow_redirect, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_protocol_switch(switch_protocol, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_log_transaction(settle_at_end, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_insert_filter(insert_filter, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_insert_error_filter(insert_filter, NULL, NULL, APR_HOOK_MIDDLE);
}
