#include "response.h"

#include "return.h"
#include "verdict.h"

static ngx_http_output_header_filter_pt next_filter;

/* Two lines of one name would read as a list, which these headers cannot be. */
static void hide_namesakes(ngx_list_t *lines, const ngx_str_t *names, size_t count)
{
    for (ngx_list_part_t *part = &lines->part; part; part = part->next) {
        for (ngx_table_elt_t *line = part->elts, *end = line + part->nelts; line < end; line++) {
            for (size_t i = 0; line->hash && i < count; i++) {
                if (line->key.len == names[i].len &&
                    ngx_strncasecmp(line->key.data, names[i].data, names[i].len) == 0)
                    line->hash = 0;
            }
        }
    }
}

static NEVER_INLINE bool add_lines(ngx_http_request_t *r, const ratemap_header *headers,
                                   size_t count)
{
    ngx_str_t names[RATEMAP_HEADERS_MAX];

    for (size_t i = 0; i < count; i++)
        names[i] = string_of(headers[i].name);
    hide_namesakes(&r->headers_out.headers, names, count);

    for (size_t i = 0; i < count; i++) {
        ngx_str_t value = string_of(headers[i].value);
        value.data = ngx_pstrdup(r->pool, &value);

        ngx_table_elt_t *line = value.data ? ngx_list_push(&r->headers_out.headers) : NULL;
        if (!line)
            return false;
        *line = (ngx_table_elt_t){.hash = 1, .key = names[i], .value = value};
    }
    return true;
}

/* Headers count from the answer, which a delay or an upstream may have held up. A denial's wait is
 * left alone, as nginx's clock is too coarse to shorten it and keep it true. */
static void count_from_now(struct verdict *verdict)
{
    ratemap_decision *decision = &verdict->decision;
    int64_t passed_ns = (int64_t)(ngx_current_msec - verdict->decided_at_ms) * NS_PER_MS;

    if (passed_ns == 0 || !decision->allowed)
        return;
    decision_age(decision, passed_ns);
    verdict->decided_at_ms = ngx_current_msec;
}

static bool add_headers(ngx_http_request_t *r, struct verdict *verdict)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    count_from_now(verdict);
    size_t count = ratemap_headers(&verdict->decision, headers, RATEMAP_HEADERS_MAX);
    return count == 0 || add_lines(r, headers, count);
}

static ngx_int_t filter_header(ngx_http_request_t *r)
{
    if (r == return_candidate) {
        ngx_int_t status = return_intercept(r);
        if (status != NGX_OK)
            return status;
    }

    struct verdict *verdict = verdict_of(r);
    if (verdict_has_decision(verdict) && r == r->main && !add_headers(r, verdict))
        return NGX_ERROR;
    return next_filter(r);
}

void filter_install(void)
{
    next_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = filter_header;
}
