/* The public handles of policies and routes. A handle lives as long as its map. After each
 * reconfiguration, map.c points it at the new view of the same name.
 */
#pragma once

#include "algorithm/registry.h"
#include "config/settlement.h"
#include "engine/view.h"
#include "table/lookup.h"

/* A fast path's row is its algorithm's number, plus FAST_PATH_LEASED for a leased policy. */
enum { FAST_PATH_LEASED = ALGORITHM_COUNT, FAST_PATH_NONE = 2 * ALGORITHM_COUNT };

/* These share a register, so that all the arguments of a fast path fit in the six of x86-64. */
struct packed_args {
    uint32_t key_len;
    uint32_t flags; /* the request's, without RATEMAP_AT and RATEMAP_CHARGE_LATER */
};

/* The arguments have been validated. With RATEMAP_NOWAIT, a check that must wait charges nothing
 * and returns RATEMAP_PENDING without a ticket. */
typedef int fast_path_check(ratemap_policy *policy, const void *key, struct packed_args packed,
                            ratemap_decision *out, uint64_t fingerprint, uint64_t cost_milli);

typedef fast_path_check *fast_path_selector(uint32_t row, bool has_out);

struct ratemap_policy {
    const struct view *_Atomic view;       /* read under RCU; NULL while the policy is removed */
    fast_path_check *_Atomic fast_path[2]; /* indexed by `out != NULL` */
    struct table_hint table;
    ratemap *map;
    ratemap_policy *next;
    bool is_dynamic;
    char name[RATEMAP_NAME_MAX + 1];
};

/* What a request must remember of its route until it is settled. It lives as long as the route's
 * handle, so a reconfiguration does not change the terms of a request that is in flight. */
struct route_terms {
    ratemap_route *route;
    struct settlement settlement;
    struct route_terms *next;
};

struct ratemap_route {
    struct route_block *_Atomic block; /* read under RCU; NULL while the route is removed */
    ratemap *map;
    ratemap_route *next;
    struct route_terms *terms;    /* all that it has had */
    atomic_uint logged_fallbacks; /* for the worker: one bit for each kind */
    bool is_descriptor;
    char name[RATEMAP_NAME_MAX + 1];
};

/* One handle for every name that a map has seen. The lists change under rcu_writer_lock. */
struct handles {
    ratemap *map;
    ratemap_policy *policies;
    ratemap_route *routes;
};

/* Each finds or creates the handle for a name in a catalog. They return NULL if out of memory. */
ratemap_policy *handles_get_policy(struct handles *handles, const char *name);
ratemap_route *handles_get_route(struct handles *handles, const char *name, bool is_descriptor);
const struct route_terms *handles_get_terms(ratemap_route *route,
                                            const struct settlement *settlement);
void handles_free(struct handles *handles);
