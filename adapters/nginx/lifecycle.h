/* The process's map. The master opens it and the workers inherit it, so that they need no right to
 * the region or to the policy file. A worker opens one itself only when it has none that works.
 */
#pragma once

#include "module.h"

struct limiter {
    ratemap *map; /* NULL while the limiter is out of order */
    unsigned era; /* changes with the map, whose handles and tickets then end; never 0 with one */
};

INTERNAL extern struct limiter limiter;

/* Puts a configuration into effect. `conf` is NULL if it names no policy file. */
INTERNAL void limiter_configure(const struct main_conf *conf, ngx_log_t *log);

/* Opens the map and starts the syncer, where those are lacking. Tries once a second at most. */
INTERNAL void limiter_prepare(void);

/* For a worker that has just started. */
INTERNAL void limiter_inherit(void);

/* Logs an error of the library's, once for each cause, and drops a map that is past use. */
INTERNAL void limiter_fail(int error, ngx_log_t *log);

INTERNAL void limiter_close(void);

static inline void limiter_keep_ready(void)
{
    if (!limiter.map || ratemap_sync_is_wanted(limiter.map))
        limiter_prepare();
}
