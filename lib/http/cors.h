/* Cross-origin requests (CORS) from the origins that `cors` in [http] lists. */
#pragma once

#include "config/http_section.h"
#include "http/request.h"

/* Returns "*", the request's origin if it is listed, or else empty text. */
struct span cors_allowed_origin(const struct http_options *options,
                                const ratemap_http_request *request);

bool cors_has_preflight_headers(const struct http_options *options,
                                const ratemap_http_request *request);

static inline bool cors_is_preflight(const struct http_options *options,
                                     const ratemap_http_request *request)
{
    return unlikely(options->cors[0]) &&
           span_equals(span_from(request->method), span_of("OPTIONS")) &&
           cors_has_preflight_headers(options, request);
}
