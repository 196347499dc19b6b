#include "http/cors.h"

struct span cors_allowed_origin(const struct http_options *options,
                                const ratemap_http_request *request)
{
    struct span rest = span_of(options->cors), origin = header_last(request, "origin");

    while (rest.length > 0) {
        struct span listed = span_cut(&rest, ' ');
        if (span_is(listed, "*") ||
            (span_equals(origin, listed) && listed.length <= ORIGIN_BYTES_MAX))
            return listed;
    }
    return rest;
}

/* A browser's preflight has no body, so a request that has one is not free. */
bool cors_has_preflight_headers(const struct http_options *options,
                                const ratemap_http_request *request)
{
    struct span length = header_last(request, "content-length");

    return header_last(request, "origin").length > 0 &&
           header_last(request, "access-control-request-method").length > 0 &&
           cors_allowed_origin(options, request).length > 0 &&
           (length.length == 0 || span_is(length, "0")) &&
           header_last(request, "transfer-encoding").length == 0;
}
