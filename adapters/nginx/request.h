/* Checking a request by its location's `ratemap` directives. */
#pragma once

#include "module.h"

INTERNAL ngx_int_t check_install(ngx_conf_t *cf);

/* NGX_DECLINED if the request may go on, NGX_DONE if it has been put to wait, or else the status to
 * answer it with. A subrequest, and a request that has been checked, may go on. */
INTERNAL ngx_int_t check_request(ngx_http_request_t *r);
