/* Working out the catalog that a policy file calls for. Nothing here touches a region. */
#pragma once

#include "region/catalog.h"

struct plan {
    const struct config *config;
    bool removes; /* whatever the config leaves out */

    /* Optional, for each live entry: no key needs the cells that it kept from a higher limit. */
    const bool *may_trim;
};

/* What follows `live`, whose own move counts as done. New parts are laid out after it. */
bool plan_next(struct revision live, struct plan plan, struct revision *next, ratemap_error *error);

/* The catalog of a new region. */
bool plan_first(const struct config *config, struct revision *first, ratemap_error *error);

/* Whether publishing `next` would change anything. The order of policies does not count. */
bool plan_differs(struct revision live, struct revision next);
