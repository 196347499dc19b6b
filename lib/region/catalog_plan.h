/* Computing the catalog that a policy file requires. Nothing here reads or writes a region. */
#pragma once

#include "region/catalog.h"

struct plan {
    const struct config *config;
    bool removes_missing; /* remove whatever the config does not mention */

    /* Optional, one per live entry: true if no key uses the extra cells left by a higher limit. */
    const bool *may_trim;
};

/* Plans the revision after `live`, whose migration must be complete. New parts are appended. */
bool plan_next(struct revision live, struct plan plan, struct revision *next, ratemap_error *error);

/* Plans the catalog of a new region. */
bool plan_first(const struct config *config, struct revision *first, ratemap_error *error);

/* Whether publishing `next` would change anything. The order of policies is ignored. */
bool plan_differs(struct revision live, struct revision next);
