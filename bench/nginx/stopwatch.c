/* An nginx module that times the two parts of a request in which a limiter works: from the first
 * rewrite phase to the end of the preaccess phase, and ratemap's header filter. Load it after
 * ratemap's module. $stopwatch is one worker's mean since it was last read. $stopwatch_tail is the
 * p50, p99, p99.9 and maximum of the first part, in all workers, and includes preempted requests.
 */
#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <stdbool.h>

#include "nginx/histogram.h"
#include "runner/timer.h"

/* A request that took longer was preempted. */
#define PLAUSIBLE_NS 20000

#define KEY_DIGITS 9

static ngx_http_output_header_filter_pt after_outer, after_inner;
static int64_t started_ns, phases_ns;
static int64_t total_ns, requests;
static struct histogram *all_phases;

/* Lets one connection simulate a client for each key. */
static void take_address_from_key(ngx_http_request_t *r)
{
    static struct sockaddr_in address = {.sin_family = AF_INET};
    ngx_int_t number = ngx_atoi(r->args.data + r->args.len - KEY_DIGITS, KEY_DIGITS);

    address.sin_addr.s_addr = htonl((172U << 24 | 16U << 16) + (uint32_t)number);
    r->connection->sockaddr = (struct sockaddr *)&address;
    r->connection->socklen = sizeof address;
}

static ngx_int_t start_phases(ngx_http_request_t *r)
{
    if (r->args.len >= KEY_DIGITS)
        take_address_from_key(r);
    phases_ns = PLAUSIBLE_NS;
    started_ns = monotonic_ns();
    return NGX_DECLINED;
}

static ngx_int_t end_phases(ngx_http_request_t *r)
{
    (void)r;
    phases_ns = monotonic_ns() - started_ns;
    return NGX_DECLINED;
}

static ngx_int_t start_filter(ngx_http_request_t *r)
{
    started_ns = monotonic_ns();
    return after_outer(r);
}

static ngx_int_t end_filter(ngx_http_request_t *r)
{
    int64_t both_ns = monotonic_ns() - started_ns + phases_ns;

    if (both_ns < PLAUSIBLE_NS) {
        total_ns += both_ns;
        requests++;
    }
    if (r->args.len > 0)
        histogram_add(all_phases, (uint64_t)phases_ns);
    return after_inner(r);
}

static ngx_int_t read_mean(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                           uintptr_t unused)
{
    static u_char text[32];
    u_char *end = ngx_sprintf(text, "%.3f", requests ? (double)total_ns / (double)requests : 0);

    (void)r, (void)unused;
    *value = (ngx_http_variable_value_t){.len = (uint8_t)(end - text), .valid = 1, .data = text};
    total_ns = requests = 0;
    return NGX_OK;
}

static ngx_int_t read_tail(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                           uintptr_t unused)
{
    static u_char text[4 * (NGX_INT64_LEN + 1)];
    u_char *end =
        ngx_sprintf(text, "%uL %uL %uL %uL", histogram_percentile(all_phases, 500),
                    histogram_percentile(all_phases, 990), histogram_percentile(all_phases, 999),
                    histogram_percentile(all_phases, 1000));

    (void)r, (void)unused;
    *value = (ngx_http_variable_value_t){.len = (uint8_t)(end - text), .valid = 1, .data = text};
    histogram_clear(all_phases);
    return NGX_OK;
}

static bool add_variable(ngx_conf_t *cf, ngx_str_t name, ngx_http_get_variable_pt read)
{
    ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, 0);

    if (variable)
        variable->get_handler = read;
    return variable;
}

static ngx_int_t add_variables(ngx_conf_t *cf)
{
    all_phases =
        mmap(NULL, sizeof *all_phases, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return all_phases != MAP_FAILED &&
                   add_variable(cf, (ngx_str_t)ngx_string("stopwatch"), read_mean) &&
                   add_variable(cf, (ngx_str_t)ngx_string("stopwatch_tail"), read_tail)
               ? NGX_OK
               : NGX_ERROR;
}

/* A phase's handlers run from last to first. */
static ngx_int_t install_outer(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_array_t *preaccess = &core->phases[NGX_HTTP_PREACCESS_PHASE].handlers;
    ngx_http_handler_pt *first =
        ngx_array_push(&core->phases[NGX_HTTP_SERVER_REWRITE_PHASE].handlers);

    if (!first || !ngx_array_push(preaccess))
        return NGX_ERROR;
    *first = start_phases;

    ngx_http_handler_pt *last = preaccess->elts;
    memmove(last + 1, last, (preaccess->nelts - 1) * sizeof *last);
    *last = end_phases;

    after_outer = ngx_http_top_header_filter;
    ngx_http_top_header_filter = start_filter;
    return NGX_OK;
}

static ngx_int_t install_inner(ngx_conf_t *cf)
{
    (void)cf;
    after_inner = ngx_http_top_header_filter;
    ngx_http_top_header_filter = end_filter;
    return NGX_OK;
}

static ngx_http_module_t inner_hooks = {.postconfiguration = install_inner};
static ngx_http_module_t outer_hooks = {
    .preconfiguration = add_variables,
    .postconfiguration = install_outer,
};

static ngx_module_t inner = {NGX_MODULE_V1, .ctx = &inner_hooks, .type = NGX_HTTP_MODULE};
static ngx_module_t outer = {NGX_MODULE_V1, .ctx = &outer_hooks, .type = NGX_HTTP_MODULE};

ngx_module_t *ngx_modules[] = {&inner, &outer, NULL};
char *ngx_module_names[] = {(char *)"stopwatch_inner", (char *)"stopwatch_outer", NULL};
char *ngx_module_order[] = {(char *)"stopwatch_inner", (char *)"ngx_http_ratemap_module", NULL};
