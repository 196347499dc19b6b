#pragma once

#include "module.h"

#include <ap_expr.h>
#include <stdatomic.h>

#define LIMITS_MAX RATEMAP_ROUTE_POLICIES_MAX

enum step { BEFORE_AUTH, AFTER_AUTH, STEPS };

/* One `Ratemap POLICY` line. */
struct limit {
    ap_expr_info_t *policy;
    const char *literal_policy; /* NULL if it depends on the request */
    ap_expr_info_t *key;        /* NULL: the client's address */
    ap_expr_info_t *cost;       /* NULL: fixed_cost */
    double fixed_cost;
    const char *place;          /* FILE:LINE */
    atomic_bool has_complained; /* in this process, that its policy is missing */
};

/* What one step checks: the routes, or some limits, or nothing. */
struct rule {
    bool is_by_routes;
    size_t count;
    struct limit *limits[LIMITS_MAX];
};

enum on_error { ON_ERROR_UNSET, ON_ERROR_ALLOW, ON_ERROR_DENY };

/* A server or a section. A field that is zero is inherited. */
struct scope {
    struct rule *rules; /* one for each step */
    bool is_off;
    int denial_status;
    enum on_error on_error;
};

/* Of the configuration that was read last. */
extern struct settings {
    const char *policy_file;
    const char *first_use;      /* FILE:LINE of a Ratemap that needs the file, or NULL */
    apr_array_header_t *limits; /* every struct limit * */
} settings;

extern const command_rec directives[];

int directives_begin(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch);
void *scope_create(apr_pool_t *pool, char *path);
void *scope_merge(apr_pool_t *pool, void *outer, void *inner);
