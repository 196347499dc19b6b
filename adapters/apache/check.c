/* Translates an Apache request for the library, and checks it. */
#include "module.h"

static bool next_header(void *table, const char *name, size_t *cursor, ratemap_text *value)
{
    const apr_array_header_t *lines = apr_table_elts(table);

    while (*cursor < (size_t)lines->nelts) {
        const apr_table_entry_t *line = &APR_ARRAY_IDX(lines, (*cursor)++, apr_table_entry_t);
        if (line->key && ap_cstr_casecmp(line->key, name) == 0) {
            *value = (ratemap_text){line->val, line->val ? strlen(line->val) : 0};
            return true;
        }
    }
    return false;
}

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
    ratemap_worker_end(check, NULL);
    return APR_SUCCESS;
}

/* Each request has its own thread, so the check may block on Redis and is never pending. */
int check_begin(request_rec *r, const struct section *section, struct rule_set *set,
                ratemap_worker_check **check)
{
    /* Use the request line, because an ErrorDocument changes even the first request's method. The
     * line is NULL if Apache could not read it. */
    const char *line = r->the_request ? r->the_request : "";
    size_t method_length = strcspn(line, " \t");
    const char *target = line + method_length + strspn(line + method_length, " \t");

    ratemap_http_request http = {
        .size = sizeof http,
        .method = {line, method_length},
        .target = {target, strcspn(target, " \t")},
        .peer = (const struct sockaddr *)&r->useragent_addr->sa, /* mod_remoteip may have set it */
        .next_header = next_header,
        .context = r->headers_in,
    };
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

    int status = ratemap_worker_begin(worker, &request, check, NULL);
    if (*check && (*check)->needs_end)
        apr_pool_cleanup_register(r->pool, *check, end_check, apr_pool_cleanup_null);
    return status;
}
