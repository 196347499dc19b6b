/* Tells the library a request's response, for routes that charge or refund by it.
 *
 * The status is the one that the access log records as %>s, so that a replay of the log agrees.
 */
#include "module.h"

static ap_filter_rec_t *settle_filter;

void settle_request(request_rec *r, ratemap_worker_check *check)
{
    while (r->next)
        r = r->next;

    ratemap_http_response response = {
        .size = sizeof response,
        .status = r->status,
        .next_header = headers_next_in_response,
        .context = r,
    };
    ratemap_worker_respond(check, &response);
}

void settle_warn_if_missed(request_rec *r)
{
    static atomic_bool has_warned;
    const struct section *section =
        r->per_dir_config ? ap_get_module_config(r->per_dir_config, &ratemap_module) : NULL;

    if (!section || !section->steps || !section->steps[BEFORE_AUTH].uses_routes || has_warned)
        return;

    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    ratemap_http_request http = check_describe(r);
    ratemap_http_response response = {sizeof response, .status = r->status};
    ratemap_match match;
    bool is_matched = ref && ratemap_route_match(ref->map, &http, &match) == RATEMAP_OK;

    for (size_t i = 0; is_matched && i < match.count; i++) {
        const ratemap_request *request = &match.requests[i];

        if ((request->flags & RATEMAP_CHARGE_LATER) && ratemap_final_cost(request, &response) > 0 &&
            !atomic_exchange(&has_warned, true))
            ap_log_rerror(APLOG_MARK, APLOG_WARNING, 0, r,
                          "route %s cannot charge this %d, because Apache responded before the "
                          "check, as it does for Redirect and a RewriteRule outside <Directory>",
                          ratemap_route_name(ratemap_request_route(request)), r->status);
    }
    ratemap_worker_ref_release(ref);
}

/* Apache sends an error page instead of such a response, and that gets a filter of its own. */
static bool has_error(apr_bucket_brigade *brigade)
{
    for (apr_bucket *bucket = APR_BRIGADE_FIRST(brigade); bucket != APR_BRIGADE_SENTINEL(brigade);
         bucket = APR_BUCKET_NEXT(bucket)) {
        if (AP_BUCKET_IS_ERROR(bucket))
            return true;
    }
    return false;
}

static apr_status_t settle_and_pass(ap_filter_t *filter, apr_bucket_brigade *brigade)
{
    request_rec *r = filter->r;

    if (APR_BRIGADE_EMPTY(brigade) || has_error(brigade))
        return ap_pass_brigade(filter->next, brigade);

    /* The filter for ranges runs after this one, and may change the status. */
    if (r->status != HTTP_OK || !apr_table_get(r->headers_in, "Range"))
        settle_request(r, filter->ctx);
    ap_remove_output_filter(filter);

    apr_status_t status = ap_pass_brigade(filter->next, brigade);
    settle_request(r, filter->ctx);
    return status;
}

void settle_register_filter(void)
{
    settle_filter =
        ap_register_output_filter("RATEMAP_SETTLE", settle_and_pass, NULL, AP_FTYPE_PROTOCOL - 1);
}

void settle_insert_filter(ratemap_worker_check *check, request_rec *r)
{
    ap_add_output_filter_handle(settle_filter, check, r, r->connection);
}
