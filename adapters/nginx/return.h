/* `return` answers in the rewrite phase, before limits are checked. Checking earlier would miss
 * what `set`, `if` and `rewrite` do, so an answer from that phase is stopped on its way out.
 */
#pragma once

#include "module.h"

/* The request whose rewrite directives are running, or NULL. */
INTERNAL extern ngx_http_request_t *return_candidate;

INTERNAL void return_install(ngx_conf_t *cf);

/* For the header filter, on that request: NGX_OK if the answer may be sent, or else what the filter
 * must return without sending it. */
INTERNAL ngx_int_t return_intercept(ngx_http_request_t *r);
