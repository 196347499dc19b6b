/* Reconfigures a live region to match a policy file. */
#pragma once

#include "handle/map.h"

/* The catalogs before and after a reconfiguration. The caller frees them. */
struct reconfiguration {
    struct revision before;
    struct revision after;
};

/* Plans a reconfiguration without changing the region. */
bool reconfigure_plan(ratemap *map, const struct config *config, struct reconfiguration *change,
                      ratemap_error *error);

/* Checks that the new tables can be allocated and mapped. */
bool reconfigure_check_space(ratemap *map, const struct reconfiguration *change,
                             ratemap_error *error);

/* Removes the policies that the file omits, and finishes any interrupted reconfiguration. */
bool reconfigure(ratemap *map, const struct config *config, struct reconfiguration *change,
                 ratemap_error *error);

/* For ratemap_open. It removes nothing, and does not wait if there is nothing to change. */
bool reconfigure_on_open(ratemap *map, ratemap_error *error);

/* `change` may be all zeros. */
void reconfiguration_free(struct reconfiguration *change);
