/* Adds what `body` and `cors` in [http] ask for to a response that refuses a request.
 *
 * A refusal is always a status that nginx turns into an error page. That happens in several phases,
 * so the header filter is the one place in which the built-in page can be replaced.
 */
#include "find_header.h"
#include "request.h"

bool refusal_has_error_page(const ngx_http_request_t *r, ngx_int_t status)
{
    const ngx_http_core_loc_conf_t *core = ngx_http_get_module_loc_conf(r, ngx_http_core_module);

    if (!core->error_pages || r->error_page || r->uri_changes == 0)
        return false;

    const ngx_http_err_page_t *pages = core->error_pages->elts;
    for (ngx_uint_t i = 0; i < core->error_pages->nelts; i++) {
        if (pages[i].status == status)
            return true;
    }
    return false;
}

/* A browser rejects a repeated CORS header, so one from an error page's upstream stays alone. */
static bool add_header(ngx_http_request_t *r, const ratemap_header *header)
{
    ngx_str_t name = string_of(header->name), value = string_of(header->value);
    ratemap_header_line own = {text_of(name), text_of(value)};

    if (strcmp(header->name, "Vary") != 0 && find_line(&r->headers_out.headers, &own, 1))
        return true;

    value.data = ngx_pstrdup(r->pool, &value);
    ngx_table_elt_t *line = value.data ? ngx_list_push(&r->headers_out.headers) : NULL;
    if (line)
        *line = (ngx_table_elt_t){.hash = 1, .key = name, .value = value};
    return line;
}

static ngx_int_t send_problem(ngx_http_request_t *r, const ratemap_refusal *refusal,
                              ngx_http_output_header_filter_pt send_header)
{
    size_t length = strlen(refusal->body);
    ngx_buf_t *body = ngx_create_temp_buf(r->pool, length);

    if (!body)
        return NGX_ERROR;
    body->last = ngx_cpymem(body->pos, refusal->body, length);
    body->last_buf = body->last_in_chain = 1;
    r->headers_out.content_length_n = (off_t)length;
    r->headers_out.content_type = string_of(refusal->content_type);
    r->headers_out.content_type_len = r->headers_out.content_type.len;
    r->headers_out.content_type_lowcase = NULL;

    ngx_int_t status = send_header(r);
    if (status == NGX_ERROR || status > NGX_OK || r->header_only)
        return status;
    status = ngx_http_output_filter(r, &(ngx_chain_t){body, NULL});
    r->header_only = 1; /* or nginx would send its own page too */
    return status;
}

ngx_int_t refusal_send(ngx_http_request_t *r, const struct request_state *state,
                       ngx_http_output_header_filter_pt send_header)
{
    ratemap_http_request http = {sizeof http, .next_header = headers_next_in_request, .context = r};
    ratemap_refusal refusal = {.size = sizeof refusal};

    ratemap_worker_refusal(state->check, &http, &refusal);
    for (size_t i = 0; i < refusal.header_count; i++) {
        if (!add_header(r, &refusal.headers[i]))
            return NGX_ERROR;
    }

    bool is_built_in =
        !state->has_error_page && r->err_status == (ngx_uint_t)state->check->http_status;
    return refusal.content_type && is_built_in ? send_problem(r, &refusal, send_header)
                                               : send_header(r);
}
