/* Translates an nginx request for the library, and acts on the outcome of the check. */
#include "request.h"

#define HTTP_FLAGS (RATEMAP_NOWAIT | RATEMAP_OWNED | RATEMAP_SEES_RESPONSE)

ngx_uint_t state_index;

/* Set if nginx runs out of memory while it evaluates an argument. */
static bool has_evaluation_failed;

static const struct location_conf *location_of(const ngx_http_request_t *r)
{
    return ngx_http_get_module_loc_conf(r, ngx_http_ratemap_module);
}

static NEVER_INLINE bool run_script(ngx_http_request_t *r, ngx_http_complex_value_t *script,
                                    ratemap_text *value)
{
    ngx_str_t text = {0};
    bool is_done = ngx_http_complex_value(r, script, &text) == NGX_OK;

    has_evaluation_failed |= !is_done;
    *value = text_of(text);
    return is_done;
}

/* A lone variable is read in place, because a script would allocate and copy it. */
static inline bool read_argument(ngx_http_request_t *r, const struct argument *argument,
                                 ratemap_text *value)
{
    if (argument->script)
        return run_script(r, argument->script, value);

    ngx_http_variable_value_t *found = ngx_http_get_flushed_variable(r, argument->variable_index);
    *value = found && !found->not_found ? (ratemap_text){(char *)found->data, found->len}
                                        : (ratemap_text){0};
    return true;
}

static bool evaluate(void *r, const ratemap_worker_rule *rule, unsigned part, ratemap_text *value)
{
    const struct arguments *arguments = rule->data;

    if (part != RATEMAP_RULE_COST)
        return read_argument(r, part == RATEMAP_RULE_KEY ? &arguments->key : &arguments->policy,
                             value);

    /* The library accepts a cost of any length, so replace a long one with text that it rejects. */
    bool is_read = read_argument(r, &arguments->cost, value);
    if (value->length > COST_LENGTH_MAX)
        *value = text_of(string_of("too long"));
    return is_read;
}

ngx_int_t request_fail(void)
{
    ratemap_worker_count_failure(worker, RATEMAP_ERR_SYSTEM, RATEMAP_BEGIN_FAIL_CLOSED);
    return NGX_HTTP_INTERNAL_SERVER_ERROR;
}

/* One allocation holds both the state and the library's check. */
static void *allocate_state(void *context, size_t size)
{
    ngx_http_request_t *r = context;
    struct request_state *state = ngx_palloc(r->pool, sizeof *state + size);

    r->variables[state_index].data = (u_char *)state;
    if (!state)
        return NULL;
    *state = (struct request_state){0};
    return state + 1;
}

static ngx_int_t handle_outcome(ngx_http_request_t *r, const ratemap_worker_check *check);

static ngx_int_t poll_check(ngx_http_request_t *r)
{
    struct request_state *state = state_of(r);

    ratemap_worker_poll(state->check, NULL);
    state->decided_at_ms = ngx_current_msec;
    return handle_outcome(r, state->check);
}

static void resume_polling(ngx_http_request_t *r)
{
    suspend_resume(r, poll_check);
}

static void resume_after_delay(ngx_http_request_t *r)
{
    suspend_resume(r, NULL);
}

static NEVER_INLINE ngx_int_t handle_outcome(ngx_http_request_t *r,
                                             const ratemap_worker_check *check)
{
    const ratemap_decision *decision = &check->decision;
    ngx_uint_t log_level = location_of(r)->log_level;
    int64_t wait_ms = check->wait_ns / NS_PER_MS + (check->wait_ns % NS_PER_MS > 0);

    if (check->outcome == RATEMAP_OUTCOME_PENDING)
        return suspend_request(r, wait_ms, resume_polling);

    /* The key is not logged, because it may be a secret. */
    if (check->has_decision && (!decision->allowed || decision->reason == RATEMAP_REASON_DRY_RUN))
        ngx_log_error(log_level, r->connection->log, 0,
                      "ratemap: limiting requests by policy \"%s\", reason: %s",
                      ratemap_policy_name(decision->policy), ratemap_reason_name(decision->reason));
    if (check->http_status) {
        state_of(r)->has_error_page = refusal_has_error_page(r, check->http_status);
        return check->http_status;
    }
    if (check->outcome != RATEMAP_OUTCOME_DELAYED)
        return NGX_DECLINED;

    ngx_log_error(ngx_min(log_level + 1, NGX_LOG_INFO), r->connection->log, 0,
                  "ratemap: delaying request for %L ms", wait_ms);
    return suspend_request(r, wait_ms + 1, resume_after_delay); /* nginx rounds its clock down */
}

/* A worker checks one request at a time, so the constant fields are set only once. */
static ALWAYS_INLINE int begin_check(ngx_http_request_t *r, const struct location_conf *conf,
                                     ratemap_http_request *http, ratemap_worker_check **check)
{
    static ratemap_worker_request request = {sizeof request, .evaluate = evaluate,
                                             .allocate = allocate_state};

    http->method = text_of(r->method_name);
    http->target = text_of(r->unparsed_uri);
    http->peer = r->connection->sockaddr;
    http->context = request.context = r;
    request.http = http;
    request.rules = conf->rules.elts; /* NULL for `ratemap routes` */
    request.rule_count = conf->rules.nelts;
    request.flags = (uint32_t)conf->on_error;
    request.denial_status = (int)conf->denial_status;
    has_evaluation_failed = false;
    return ratemap_worker_begin(worker, &request, check, NULL);
}

static NEVER_INLINE int begin_routes(ngx_http_request_t *r, uint32_t flags, ratemap_text body,
                                     ratemap_worker_check **check)
{
    static ratemap_http_request http = {sizeof http, .next_header = headers_next_in_request};

    /* If the target names a host, `next_header` gives that one, because it selects the server. An
     * upstream may get the Host line instead, so the library must see that the two agree. */
    const ngx_table_elt_t *host_line = r->host_start ? r->headers_in.host : NULL;
    http.host = host_line ? text_of(host_line->value) : (ratemap_text){0};
    http.flags = HTTP_FLAGS | flags;
    http.body = body;

    /* Match routes only once, because an error page changes the method to GET, which could match a
     * route that the original request did not. The hidden variable's length records this. If the
     * body cannot be read, nothing has been matched, and an error page is checked instead. */
    int status = begin_check(r, location_of(r), &http, check);
    r->variables[state_index].len = status != RATEMAP_NEEDS_BODY;
    return status;
}

/* Takes the results of ratemap_worker_begin. */
static ALWAYS_INLINE ngx_int_t adopt_check(ngx_http_request_t *r, int status,
                                           ratemap_worker_check *check)
{
    bool has_failed = status != RATEMAP_OK || has_evaluation_failed;

    if (!check) {
        r->variables[state_index].data = NULL; /* a later location may still check the request */
        return has_failed ? request_fail() : NGX_DECLINED;
    }

    struct request_state *state = state_of(r);
    state->check = check;
    state->decided_at_ms = ngx_current_msec;
    if (check->needs_end && (!permits_end_with_request(r, state) || !upstream_watch(r)))
        return request_fail();
    if (has_failed) /* the library has already counted a check that ended with an error */
        return check->status < 0 ? NGX_HTTP_INTERNAL_SERVER_ERROR : request_fail();
    if (check->outcome == RATEMAP_OUTCOME_PASSED && check->decision.reason == RATEMAP_REASON_OK)
        return NGX_DECLINED;
    return handle_outcome(r, check);
}

static NEVER_INLINE ngx_int_t check_once(ngx_http_request_t *r, const struct location_conf *conf)
{
    static ratemap_http_request http = {sizeof http, .next_header = headers_next_in_request,
                                        .flags = HTTP_FLAGS};
    ratemap_worker_check *check;
    int status;

    if (conf->mode == MODE_ROUTES) {
        if (r->variables[state_index].len)
            return NGX_DECLINED;
        status = begin_routes(r, RATEMAP_BODY_ON_DEMAND, (ratemap_text){0}, &check);
        if (status == RATEMAP_NEEDS_BODY)
            return body_read_and_check(r);
    } else {
        status = begin_check(r, conf, &http, &check);
    }
    return adopt_check(r, status, check);
}

ngx_int_t request_check_body(ngx_http_request_t *r, ratemap_text body)
{
    ratemap_worker_check *check;
    int status = begin_routes(r, 0, body, &check);

    return adopt_check(r, status, check);
}

ngx_int_t request_refuse_large_body(ngx_http_request_t *r)
{
    static char unread[RATEMAP_BODY_MAX + 1]; /* the library looks only at its length */
    ratemap_worker_check *check;
    int status = begin_routes(r, 0, (ratemap_text){unread, sizeof unread}, &check);

    if (check && check->http_status)
        return adopt_check(r, status, check);

    /* The routes have changed since the request began, but the body has already been cut off. */
    ratemap_worker_end(check, RATEMAP_END_REFUND);
    r->variables[state_index].data = NULL;
    return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
}

/* A redirect or a subrequest is not checked, but its upstream works under the same permits. */
static NEVER_INLINE ngx_int_t follow_request(ngx_http_request_t *r)
{
    return !state_of(r)->held || upstream_watch(r) ? NGX_DECLINED : request_fail();
}

ngx_int_t request_check(ngx_http_request_t *r)
{
    const struct location_conf *conf = location_of(r);

    if (state_of(r))
        return follow_request(r);
    return conf->mode <= MODE_OFF || r != r->main ? NGX_DECLINED : check_once(r, conf);
}

/* nginx runs a phase's handlers from last to first. Ours goes first in the array, so that it runs
 * after the realip module's. */
ngx_int_t request_install(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_array_t *phase = &core->phases[NGX_HTTP_PREACCESS_PHASE].handlers;

    if (!ngx_array_push(phase))
        return NGX_ERROR;

    ngx_http_handler_pt *handlers = phase->elts;
    memmove(handlers + 1, handlers, (phase->nelts - 1) * sizeof *handlers);
    handlers[0] = request_check;
    return NGX_OK;
}
