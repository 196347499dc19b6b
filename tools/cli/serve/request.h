/* libevent's request, as the library reads one. */
#pragma once

#include <event2/http.h>
#include <ratemap.h>

/* With no method or target. Each header's value is NUL-terminated. */
ratemap_http_request request_describe(struct evhttp_request *request);
