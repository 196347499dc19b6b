/* One `ratemap POLICY [key=...] [cost=...]` directive. */
#pragma once

#include "value.h"

struct rule {
    /* A literal policy's handle, if `era` is the limiter's. */
    ratemap_policy *handle;
    unsigned era;

    bool has_complained;
    double literal_cost;
    struct value key, cost, policy;
};

/* Where a directive needs the policy file, which may be named further down. */
struct mention {
    ngx_str_t policy; /* empty unless it is literal */
    ngx_str_t file;
    ngx_uint_t line;
};

/* The handler of `ratemap`. */
INTERNAL char *rule_read(ngx_conf_t *cf, ngx_command_t *command, void *location);

/* Logs the first that is not. */
INTERNAL bool mentions_are_known(ngx_conf_t *cf, const struct main_conf *conf);

/* NULL if the map has none. */
INTERNAL ratemap_policy *policy_named(ratemap *map, ngx_str_t name);

/* An empty text costs 1. */
INTERNAL bool cost_parse(ngx_str_t text, double *cost);
