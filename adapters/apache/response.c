/* Sets the RATEMAP_* environment variables, the response headers and a refusal's body. */
#include "module.h"

static const char *const variable_names[RATEMAP_FIELD_COUNT] = {
    "RATEMAP_STATUS", "RATEMAP_ROUTE",     "RATEMAP_POLICY",      "RATEMAP_KEY",   "RATEMAP_REASON",
    "RATEMAP_LIMIT",  "RATEMAP_REMAINING", "RATEMAP_RETRY_AFTER", "RATEMAP_DELAY",
};

static ap_filter_rec_t *header_filter;

/* A key from a query string can contain NUL, but a variable cannot. */
static const char *escape_nul(ratemap_text text, apr_pool_t *pool)
{
    if (!text.start || strlen(text.start) == text.length)
        return text.start;

    char *string = apr_palloc(pool, text.length * strlen("%00") + 1);
    char *end = stpcpy(string, text.start);
    for (size_t i = strlen(text.start); i < text.length; i += 1 + strlen(text.start + i + 1))
        end = stpcpy(stpcpy(end, "%00"), text.start + i + 1);
    return string;
}

void response_update(struct response *response, const ratemap_worker_check *check, apr_pool_t *pool)
{
    char(*buffers)[RATEMAP_FIELD_SIZE] = apr_palloc(pool, RATEMAP_FIELD_COUNT * sizeof *buffers);

    for (ratemap_field field = 0; field < RATEMAP_FIELD_COUNT; field++) {
        const char *value = escape_nul(ratemap_worker_field(check, field, buffers[field]), pool);
        if (value || field != RATEMAP_FIELD_ROUTE) /* the second step keeps the first one's route */
            response->variables[field] = value;
    }
    response->header_count =
        ratemap_worker_headers(check, check->wait_ns, response->headers, RATEMAP_HEADERS_MAX);
}

static bool has_error_document(const request_rec *r, int status)
{
    const core_dir_config *core = ap_get_core_module_config(r->per_dir_config);
    int index = ap_index_of_response(status);

    return core->response_code_exprs &&
           apr_hash_get(core->response_code_exprs, &index, sizeof index);
}

void response_refuse(struct response *response, const ratemap_worker_check *check, request_rec *r)
{
    ratemap_http_request http = check_describe(r);
    ratemap_refusal refusal = {.size = sizeof refusal};

    ratemap_worker_refusal(check, &http, &refusal);
    if (refusal.content_type && has_error_document(r, check->http_status))
        refusal.content_type = NULL;
    if (refusal.content_type)
        ap_custom_response(r, check->http_status, refusal.body);
    if (refusal.content_type || refusal.header_count > 0)
        response->refusal = apr_pmemdup(r->pool, &refusal, sizeof refusal);
}

void response_set_variables(const struct response *response, request_rec *r)
{
    for (size_t i = 0; i < RATEMAP_FIELD_COUNT; i++) {
        if (response->variables[i])
            apr_table_setn(r->subprocess_env, variable_names[i], response->variables[i]);
        else
            apr_table_unset(r->subprocess_env, variable_names[i]);
    }
}

/* A browser rejects a repeated CORS header, so one that the site has set stays alone. */
static void add_refusal_headers(const ratemap_refusal *refusal, request_rec *r)
{
    if (refusal->content_type) /* Apache has labelled the body as HTML */
        ap_set_content_type(r, refusal->content_type);
    for (size_t i = 0; i < refusal->header_count; i++) {
        const ratemap_header *header = &refusal->headers[i];

        if (strcmp(header->name, "Vary") == 0 || (!apr_table_get(r->headers_out, header->name) &&
                                                  !apr_table_get(r->err_headers_out, header->name)))
            apr_table_addn(r->headers_out, header->name, header->value);
    }
}

static apr_status_t add_headers(ap_filter_t *filter, apr_bucket_brigade *brigade)
{
    const struct response *response = filter->ctx;
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    request_rec *r = filter->r;

    ratemap_merge_headers(response->headers, response->header_count, headers_next_in_response, r,
                          actions);
    for (size_t i = 0; i < response->header_count; i++) {
        const ratemap_header *header = &response->headers[i];

        if (actions[i] == RATEMAP_HEADER_REPLACE) {
            apr_table_unset(r->err_headers_out, header->name);
            apr_table_unset(r->headers_out, header->name);
        }
        if (actions[i] != RATEMAP_HEADER_SKIP)
            apr_table_addn(r->headers_out, header->name, header->value);
    }
    if (response->refusal)
        add_refusal_headers(response->refusal, r);
    ap_remove_output_filter(filter);
    return ap_pass_brigade(filter->next, brigade);
}

/* The filter runs as late as possible. Otherwise mod_cache would serve one client's numbers to the
 * next, and a backend's headers of the same names could not be merged with ours. */
void response_register_filter(void)
{
    header_filter = ap_register_output_filter("RATEMAP", add_headers, NULL, AP_FTYPE_PROTOCOL - 1);
}

void response_insert_filter(struct response *response, request_rec *r)
{
    if (response->header_count > 0 || response->refusal)
        ap_add_output_filter_handle(header_filter, response, r, r->connection);
}
