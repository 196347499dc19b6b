#include "request.h"

#include "../../tools/common/errors.h"
#include "response.h"
#include "child.h"
#include "delay.h"
#include "terms.h"

/* Only ever logged. nginx's number for it is the one that log readers know. */
#define STATUS_CLIENT_GONE 499

/* Shared by a request and those that it is redirected to. Subrequests have none. */
struct progress {
    struct charge *charges[STEPS];    /* NULL until a rule has applied */
    const request_rec *payers[STEPS]; /* to which it applied */
    const struct rule *seen[STEPS];   /* tried since the last redirect, and did not apply */
    const struct charge *shown;       /* in `answer` */
    bool is_refused;
    struct answer answer;
};

static struct progress *progress_of(const request_rec *r)
{
    return ap_get_module_config(r->request_config, &ratemap_module);
}

static struct progress *progress_begin(request_rec *r)
{
    struct progress *progress = apr_palloc(r->pool, sizeof *progress);

    memset(progress, 0, offsetof(struct progress, answer.headers));

    /* An earlier request answers for a later one whose ErrorDocument fails. */
    for (; r; r = r->prev)
        ap_set_module_config(r->request_config, &ratemap_module, progress);
    return progress;
}

static int refusal_for(request_rec *r, const struct scope *scope, const struct charge *charge)
{
    if (charge->status == RATEMAP_OK)
        return DECLINED;
    if (charge->status == RATEMAP_DENIED) {
        ap_log_rerror(APLOG_MARK, APLOG_INFO, 0, r, "denied by policy %s: %s",
                      ratemap_policy_name(charge->decision.policy),
                      ratemap_reason_name(charge->decision.reason));
        return scope->denial_status ? scope->denial_status : HTTP_TOO_MANY_REQUESTS;
    }
    if (is_clients_fault(charge->status)) {
        ap_log_rerror(APLOG_MARK, APLOG_INFO, 0, r, "bad request: %s",
                      ratemap_strerror(charge->status));
        return HTTP_BAD_REQUEST;
    }
    if (charge->status != TERMS_ERR_LOGGED)
        child_complain(r, charge->status);
    return scope->on_error == ON_ERROR_DENY ? HTTP_SERVICE_UNAVAILABLE : DECLINED;
}

/* Of two steps that admit, the client hears of the one with the least remaining. */
static bool is_tighter(const struct charge *charge, const struct charge *shown)
{
    if (!shown || !charge_decider(shown))
        return true;
    return charge_decider(charge) && charge->decision.remaining < shown->decision.remaining;
}

static void show(request_rec *r, struct progress *progress, const struct charge *charge)
{
    const char *route = progress->answer.variables[VAR_ROUTE];

    progress->shown = charge;
    answer_compose(&progress->answer, charge, r->pool);
    if (!charge->route)
        progress->answer.variables[VAR_ROUTE] = route;
    answer_set_variables(&progress->answer, r);
}

static int abandon(request_rec *r)
{
    r->connection->aborted = 1;
    r->connection->keepalive = AP_CONN_CLOSE;
    r->status = STATUS_CLIENT_GONE;
    return DONE;
}

static int settle(request_rec *r, const struct scope *scope, enum step step, struct charge *charge)
{
    struct progress *progress = progress_of(r);
    int refusal = refusal_for(r, scope, charge);
    bool is_gone = charge->status == RATEMAP_OK && charge->decision.delay_ns > 0 &&
                   !delay_wait_out(r->connection, &charge->decision);

    progress->charges[step] = charge;
    progress->payers[step] = r;
    progress->is_refused = is_gone || refusal != DECLINED;
    if (progress->is_refused || is_tighter(charge, progress->shown))
        show(r, progress, charge);
    if (!progress->is_refused)
        return DECLINED;

    /* A charge from before a redirect may have paid for work, such as trying a wrong password. */
    for (size_t i = 0; i < STEPS; i++)
        charge_give_back(progress->charges[i], !is_gone && progress->payers[i] == r);

    /* Otherwise Apache would take this for a failure of the ErrorDocument, and hide it. */
    r->status = HTTP_OK;
    return is_gone ? abandon(r) : refusal;
}

static int take_step(request_rec *r, enum step step)
{
    const struct scope *scope = ap_get_module_config(r->per_dir_config, &ratemap_module);
    const struct rule *rule = scope->rules ? &scope->rules[step] : NULL;

    if (!rule || r->main || (!rule->is_by_routes && rule->count == 0))
        return DECLINED;

    struct progress *progress = progress_of(r) ? progress_of(r) : progress_begin(r);
    if (progress->is_refused || progress->charges[step] || progress->seen[step] == rule)
        return DECLINED;
    progress->seen[step] = rule;

    struct charge *charge = charge_take(r, rule, scope->on_error == ON_ERROR_DENY);
    return charge ? settle(r, scope, step, charge) : DECLINED;
}

int request_check_early(request_rec *r)
{
    return take_step(r, BEFORE_AUTH);
}

/* An ErrorDocument can inherit the name that came with a wrong password. Charging that would let
 * anybody spend any user's quota. */
static bool has_unproven_user(const request_rec *r)
{
    return r->status != HTTP_OK && r->user && r->prev && r->user == r->prev->user;
}

int request_check_late(request_rec *r)
{
    int status = take_step(r, BEFORE_AUTH);
    return status != DECLINED || has_unproven_user(r) ? status : take_step(r, AFTER_AUTH);
}

/* Apache has just renamed the variables to REDIRECT_RATEMAP_*. */
int request_follow_redirect(request_rec *r)
{
    struct progress *progress = r->prev ? progress_of(r->prev) : NULL;

    if (progress) {
        ap_set_module_config(r->request_config, &ratemap_module, progress);
        memset(progress->seen, 0, sizeof progress->seen);
        answer_set_variables(&progress->answer, r);
    }
    return DECLINED;
}

/* After `Upgrade: h2c` the request starts again as a stream, and is charged there, while this one
 * lasts as long as the connection. After a redirect the stream is for another target. */
int request_switch_protocol(conn_rec *connection, request_rec *r, server_rec *server,
                            const char *protocol)
{
    struct progress *progress = r ? progress_of(r) : NULL;

    (void)connection, (void)server, (void)protocol;
    for (size_t i = 0; progress && i < STEPS; i++)
        charge_give_back(progress->charges[i], !r->prev);
    return DECLINED;
}

void request_insert_filter(request_rec *r)
{
    struct progress *progress = progress_of(r);

    if (progress)
        answer_insert_filter(&progress->answer, r);
}
