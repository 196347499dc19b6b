/* The body and the CORS headers of a response that refuses a request. */
#include "base/append.h"
#include "handle/header_text.h"
#include "handle/map.h"
#include "http/cors.h"

#define EXPOSED_HEADERS                                                                            \
    "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, "         \
    "X-RateLimit-Reset"

static void add_header(ratemap_refusal *refusal, const char *name, struct span value)
{
    ratemap_header *header = &refusal->headers[refusal->header_count++];

    header->name = name;
    span_copy(header->value, sizeof header->value, value);
}

/* A browser accepts "*" only for a request without credentials. */
static void add_cors_headers(ratemap_refusal *refusal, const struct http_options *options,
                             const ratemap_http_request *request)
{
    struct span origin = cors_allowed_origin(options, request);
    bool is_any = span_is(origin, "*");

    if (origin.length > 0) {
        add_header(refusal, "Access-Control-Allow-Origin", origin);
        add_header(refusal, "Access-Control-Expose-Headers", span_of(EXPOSED_HEADERS));
    }
    if (origin.length > 0 && !is_any)
        add_header(refusal, "Access-Control-Allow-Credentials", span_of("true"));
    if (options->cors[0] && !is_any)
        add_header(refusal, "Vary", span_of("Origin"));
}

/* With the default type, RFC 9457 asks for the status's own phrase as the title. */
static const char *title_of(int status)
{
    static const struct {
        int status;
        const char *title;
    } titles[] = {
        {400, "Bad Request"},       {403, "Forbidden"},
        {413, "Content Too Large"}, {415, "Unsupported Media Type"},
        {429, "Too Many Requests"}, {503, "Service Unavailable"},
    };

    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        if (titles[i].status == status)
            return titles[i].title;
    }
    return "Denied";
}

/* The cause of a failure is for the log, not for the client. */
static const char *detail_of(const ratemap_decision *decision)
{
    int status = decision ? decision->status : RATEMAP_ERR_SYSTEM;

    if (status == RATEMAP_ERR_KEY)
        return "a value that identifies the request is invalid, too long or given twice";
    if (RATEMAP_IS_CLIENT_ERROR(status))
        return ratemap_strerror(status);
    if (status != RATEMAP_DENIED)
        return "the rate limiter has failed";
    if (decision->reason == RATEMAP_REASON_OVERLOADED)
        return "the server is busy, and the request is over its share";
    return decision->reason == RATEMAP_REASON_BANNED ? "the client is banned"
                                                     : "the request is over a rate limit";
}

/* Nothing here needs escaping: it is static, or a policy's name, which `headers = none` hides. */
static void write_problem(ratemap_refusal *refusal, int status, const ratemap_decision *decision,
                          bool shows_limits)
{
    char *end = put_text(refusal->body, "{\"type\":\"about:blank\",\"title\":\"");

    end = put_text(put_text(end, title_of(status)), "\",\"status\":");
    end = put_text(put_decimal(end, (uint64_t)status), ",\"detail\":\"");
    end = put_text(put_text(end, detail_of(decision)), "\"");
    if (shows_limits && decision && decision->status == RATEMAP_DENIED && decision->policy) {
        end = put_text(put_text(end, ",\"policy\":\""), decision->policy->name);
        end = put_text(put_text(end, "\",\"reason\":\""), ratemap_reason_name(decision->reason));
        end = put_text(end, "\"");
        if (decision->retry_after_ns != RATEMAP_NEVER)
            end = put_decimal(put_text(end, ",\"retry_after\":"),
                              seconds_at_least_one((uint64_t)decision->retry_after_ns));
    }
    *put_text(end, "}\n") = '\0';
    refusal->content_type = "application/problem+json";
}

int ratemap_http_refusal(const ratemap *map, const ratemap_http_request *request, int status,
                         const ratemap_decision *decision, ratemap_refusal *refusal)
{
    ratemap_refusal whole = {0};

    if (!request_is_valid(request) || status < 0 || !sized_is_valid(refusal, REFUSAL_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;
    if (map) {
        const struct region_view *region_view = map_read_lock(map);
        const struct http_options *options = region_view->routing.options;

        if (options->cors[0])
            add_cors_headers(&whole, options, request);
        if (options->refusal_body == REFUSAL_JSON)
            write_problem(&whole, status, decision, region_view->revision.catalog->headers != 0);
        urcu_bp_read_unlock();
    }
    sized_fill(refusal, &whole, sizeof whole);
    return RATEMAP_OK;
}
