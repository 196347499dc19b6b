/* Putting a request aside, while its worker serves others. */
#pragma once

#include "module.h"

/* Returns NGX_DONE, or a status if it fails. `on_event` must call wait_resume. If the client hangs
 * up meanwhile, the request ends with 499. */
INTERNAL ngx_int_t wait_start(ngx_http_request_t *r, int64_t wait_ms,
                              ngx_http_event_handler_pt on_event);

/* If the time is up, does what `next` says: NGX_DECLINED runs the interrupted phase again, NGX_DONE
 * means another wait, and anything else is the answer. */
INTERNAL void wait_resume(ngx_http_request_t *r, ngx_http_handler_pt next);
