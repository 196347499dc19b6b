/* The types and functions that the module's files share. */
#pragma once

#include <httpd.h> /* Apache's other headers need it first */

#include <ap_expr.h>
#include <apr_strings.h>
#include <http_config.h>
#include <http_core.h>
#include <http_log.h>
#include <http_main.h>
#include <http_protocol.h>
#include <http_request.h>

#include <ratemap.h>
#include <stdatomic.h>

__attribute__((visibility("default"))) extern module ratemap_module;

APLOG_USE_MODULE(ratemap);

#define RULES_MAX 16

enum step { BEFORE_AUTH, AFTER_AUTH, STEPS };
enum on_error { ON_ERROR_UNSET, ON_ERROR_ALLOW, ON_ERROR_DENY };

/* The `data` of a rule. An expression is NULL if its argument is literal or omitted. */
struct expressions {
    ap_expr_info_t *policy, *key, *cost;
    atomic_bool has_logged_error;
};

/* What one step checks: the routes, or one rule for each `Ratemap POLICY` line, or nothing. */
struct rule_set {
    bool uses_routes;
    size_t count;
    ratemap_worker_rule rules[RULES_MAX];
};

/* The configuration of a server or a section. A field that is zero is inherited. */
struct section {
    struct rule_set *steps;
    bool is_off;
    int denial_status;
    enum on_error on_error;
};

/* The global settings of the configuration that was parsed last. */
extern struct settings {
    const char *policy_file;
    const char *first_use;     /* FILE:LINE of the first directive that needs the file, or NULL */
    apr_array_header_t *rules; /* a pointer to every rule */
} settings;

/* What the client, scripts and logs are told about a check. */
struct response {
    const char *variables[RATEMAP_FIELD_COUNT]; /* NULL if unset */
    const ratemap_refusal *refusal;             /* NULL unless it adds something */
    size_t header_count;
    ratemap_header headers[RATEMAP_HEADERS_MAX];
};

/* As much of a request's body as the check has read. */
struct body {
    char *bytes; /* NULL until a route asks for it */
    size_t length, replayed;
    bool has_end;
};

extern const command_rec directives[];
extern ratemap_worker *worker;

/* Each of these registers the hooks of the file that it is named after. */
void lifecycle_register_hooks(void);
void request_register_hooks(void);
void body_register_filter(void);
void response_register_filter(void);
void settle_register_filter(void);
void drain_register_filter(void);

/* The library's callbacks. Their context is a request_rec. */
ratemap_next_header headers_next_in_request, headers_next_in_response;

/* The request as the client sent it, without its body. */
ratemap_http_request check_describe(request_rec *r);

/* Returns OK, or the status to respond with. Sets `check` to NULL if nothing applies. Reads `body`
 * if a route needs it. The check ends with the request's pool. */
int check_begin(request_rec *r, const struct section *section, struct rule_set *set,
                struct body *body, ratemap_worker_check **check);

/* Reads at most one byte more than RATEMAP_BODY_MAX. Returns OK, or the status to respond with. */
int body_read(request_rec *r, struct body *body);

/* Gives `r` the bytes that have been read. Any kind of internal redirect may drop the filter. */
void body_insert_filter(struct body *body, request_rec *r);

/* Settles a request by its status and headers as they are now. Only the first call counts. */
void settle_request(request_rec *r, ratemap_worker_check *check);
void settle_insert_filter(ratemap_worker_check *check, request_rec *r);

/* For a request that Apache has answered before the check. Logs once if a route would charge it. */
void settle_warn_if_missed(request_rec *r);

/* Blocks for `delay_ns`. Returns false as soon as the client disconnects. */
bool delay_wait(conn_rec *connection, int64_t delay_ns);

void response_update(struct response *response, const ratemap_worker_check *check,
                     apr_pool_t *pool);
void response_refuse(struct response *response, const ratemap_worker_check *check, request_rec *r);
void response_set_variables(const struct response *response, request_rec *r);
void response_insert_filter(struct response *response, request_rec *r);

/* Makes a proxied request last until its backend has finished, even if the client disconnects. */
void drain_insert_filter(request_rec *r);

static inline int64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
