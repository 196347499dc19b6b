/* Limits the responses of nginx's `return` directive.
 *
 * `return` responds in the rewrite phase, before the phase in which limits are checked. An earlier
 * check would miss the effects of `set`, `if` and `rewrite`, so we intercept the response instead.
 * `return` does one of two things:
 *
 *   - It returns a status from the phase handler, which we wrap.
 *   - It sends the response itself. If our header filter returns a status, it stops and returns
 *     that status from the phase handler.
 *
 * After a wait, the rewrite directives run again and find that the request has been checked.
 */
#include "request.h"

/* Carries NGX_DONE from the header filter to the phase handler. `return` cannot use this status. */
#define SUSPENDED 1000

ngx_http_request_t *rewriting_request;

static ngx_http_handler_pt rewrite_handler;

static ngx_int_t check_response(ngx_http_request_t *r)
{
    ngx_int_t result = request_check(r);

    if (result != NGX_DECLINED)
        ngx_http_clean_header(r);
    return result;
}

ngx_int_t return_directive_intercept(ngx_http_request_t *r)
{
    ngx_int_t result = check_response(r);

    return result == NGX_DECLINED ? NGX_OK : result == NGX_DONE ? SUSPENDED : result;
}

static ngx_int_t wrap_rewrite_handler(ngx_http_request_t *r)
{
    rewriting_request = r;
    ngx_int_t status = rewrite_handler(r);
    rewriting_request = NULL;

    if (status == SUSPENDED)
        return NGX_DONE;
    if (status == NGX_HTTP_CLOSE && !state_of(r))
        settle_warn_if_missed(r, NGX_HTTP_CLOSE);
    if (status <= NGX_OK || status == NGX_HTTP_CLOSE || r->header_sent)
        return status;

    ngx_int_t result = check_response(r);
    return result == NGX_DECLINED ? status : result;
}

static bool has_rewrite_module(const ngx_cycle_t *cycle)
{
    for (ngx_uint_t i = 0; i < cycle->modules_n; i++) {
        if (strcmp(cycle->modules[i]->name, "ngx_http_rewrite_module") == 0)
            return true;
    }
    return false;
}

/* The rewrite module is the only built-in module with handlers in these phases, so its handlers
 * are the first in both arrays. */
void return_directive_install(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_handler_pt *in_server = core->phases[NGX_HTTP_SERVER_REWRITE_PHASE].handlers.elts;
    ngx_http_handler_pt *in_location = core->phases[NGX_HTTP_REWRITE_PHASE].handlers.elts;

    if (has_rewrite_module(cf->cycle)) {
        rewrite_handler = *in_location;
        *in_server = *in_location = wrap_rewrite_handler;
    }
}
