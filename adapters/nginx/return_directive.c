/* `return` either gives its status to the phase, or sends the answer itself. In the second case it
 * stops if a header filter gives a status, and passes that on. After a wait the directives run
 * again, and then find the request checked.
 */
#include "return.h"

#include "request.h"

/* Stands for NGX_DONE on that way, and is no status that `return` can give. */
#define SUSPENDED 1000

ngx_http_request_t *return_candidate;

static ngx_http_handler_pt run_directives;

static ngx_int_t check_answer(ngx_http_request_t *r)
{
    ngx_int_t answer = check_request(r);

    if (answer != NGX_DECLINED)
        ngx_http_clean_header(r);
    return answer;
}

ngx_int_t return_intercept(ngx_http_request_t *r)
{
    ngx_int_t answer = check_answer(r);

    return answer == NGX_DECLINED ? NGX_OK : answer == NGX_DONE ? SUSPENDED : answer;
}

static ngx_int_t watch_directives(ngx_http_request_t *r)
{
    return_candidate = r;
    ngx_int_t status = run_directives(r);
    return_candidate = NULL;

    if (status == SUSPENDED)
        return NGX_DONE;
    if (status <= NGX_OK || status == NGX_HTTP_CLOSE || r->header_sent)
        return status;

    ngx_int_t answer = check_answer(r);
    return answer == NGX_DECLINED ? status : answer;
}

static bool has_rewrite_module(const ngx_cycle_t *cycle)
{
    for (ngx_uint_t i = 0; i < cycle->modules_n; i++) {
        if (strcmp(cycle->modules[i]->name, "ngx_http_rewrite_module") == 0)
            return true;
    }
    return false;
}

/* Of nginx's own modules it alone has handlers in these phases, and those come before any other. */
void return_install(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_handler_pt *in_server = core->phases[NGX_HTTP_SERVER_REWRITE_PHASE].handlers.elts;
    ngx_http_handler_pt *in_location = core->phases[NGX_HTTP_REWRITE_PHASE].handlers.elts;

    if (has_rewrite_module(cf->cycle)) {
        run_directives = *in_location;
        *in_server = *in_location = watch_directives;
    }
}
