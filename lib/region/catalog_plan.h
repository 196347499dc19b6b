/* Computing the catalog that a policy file requires. Nothing here reads or writes a region. */
#pragma once

#include "region/extension_plan.h"

/* Plans the revision after `live`, whose migration must be complete. New parts are appended. */
bool plan_next(struct revision live, struct plan plan, struct revision *next, ratemap_error *error);

/* Plans the catalog of a new region. */
bool plan_first(const struct config *config, struct revision *first, ratemap_error *error);

/* Whether publishing `next` would change anything. The order of policies is ignored. */
bool plan_differs(struct revision live, struct revision next);
