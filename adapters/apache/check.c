/* Translates an Apache request for the library, and checks it. */
#include "module.h"

static bool evaluate(void *context, const ratemap_worker_rule *rule, unsigned part,
                     ratemap_text *value)
{
    request_rec *r = context;
    struct expressions *expressions = rule->data;
    const ap_expr_info_t *expression = part == RATEMAP_RULE_KEY    ? expressions->key
                                       : part == RATEMAP_RULE_COST ? expressions->cost
                                                                   : expressions->policy;
    const char *error = NULL, *text = ap_expr_str_exec(r, expression, &error);

    if (error && !atomic_exchange(&expressions->has_logged_error, true))
        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, "%s: %s", rule->origin, error);
    *value = (ratemap_text){text, text && !error ? strlen(text) : 0};
    return !error;
}

static void *allocate(void *r, size_t size)
{
    return apr_palloc(((request_rec *)r)->pool, size);
}

static apr_status_t end_check(void *check)
{
    ratemap_worker_end(check, 0);
    return APR_SUCCESS;
}

ratemap_http_request check_describe(request_rec *r)
{
    /* Use the request line, because an ErrorDocument changes even the first request's method. The
     * line is NULL if Apache could not read it. */
    const char *line = r->the_request ? r->the_request : "";
    size_t method_length = strcspn(line, " \t");
    const char *target = line + method_length + strspn(line + method_length, " \t");

    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .method = {line, method_length},
        .target = {target, strcspn(target, " \t")},
        .peer = (const struct sockaddr *)&r->useragent_addr->sa, /* mod_remoteip may have set it */
        .next_header = headers_next_in_request,
        .context = r,
        .flags = RATEMAP_JOINED_HEADERS | RATEMAP_OWNED | RATEMAP_SEES_RESPONSE,
    };
}

/* Each request has its own thread, so the check may block and is never pending. */
int check_begin(request_rec *r, const struct section *section, struct rule_set *set,
                struct body *body, ratemap_worker_check **check)
{
    ratemap_http_request http = check_describe(r);
    ratemap_worker_request request = {
        .size = sizeof request,
        .http = &http,
        .rules = set->uses_routes ? NULL : set->rules,
        .rule_count = set->count,
        .flags = section->on_error == ON_ERROR_DENY ? RATEMAP_BEGIN_FAIL_CLOSED : 0,
        .denial_status = section->denial_status,
        .evaluate = evaluate,
        .allocate = allocate,
        .context = r,
    };

    http.flags |= RATEMAP_BODY_ON_DEMAND;
    http.body = (ratemap_text){body->bytes, body->length};

    int status = ratemap_worker_begin(worker, &request, check, NULL);
    if (status == RATEMAP_NEEDS_BODY) {
        int http_status = body_read(r, body);
        if (http_status != OK)
            return http_status;
        http.body = (ratemap_text){body->bytes, body->length};
        status = ratemap_worker_begin(worker, &request, check, NULL);
    }
    if (status != RATEMAP_OK) {
        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, "cannot check the request: %s",
                      ratemap_strerror(status));
        ratemap_worker_count_failure(worker, status, RATEMAP_BEGIN_FAIL_CLOSED);
    }
    if (*check && (*check)->needs_end)
        apr_pool_cleanup_register(r->pool, *check, end_check, apr_pool_cleanup_null);
    return status == RATEMAP_OK ? OK : HTTP_INTERNAL_SERVER_ERROR;
}
