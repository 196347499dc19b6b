/* Making a live region match a policy file. */
#pragma once

#include "handle/map.h"

/* The catalogs on either side of a change, for the caller to free. */
struct reconfiguration {
    struct revision before;
    struct revision after;
};

/* Plans what reconfigure would do, and does none of it. */
bool reconfigure_plan(ratemap *map, const struct config *config, struct reconfiguration *change,
                      ratemap_error *error);

/* Whether there is room for the change. */
bool reconfigure_check_space(ratemap *map, const struct reconfiguration *change,
                             ratemap_error *error);

/* Removes what the file leaves out, and finishes whatever an earlier caller left undone. */
bool reconfigure(ratemap *map, const struct config *config, struct reconfiguration *change,
                 ratemap_error *error);

/* For an opener: removes nothing, and waits for nobody if there is nothing to change. */
bool reconfigure_on_open(ratemap *map, ratemap_error *error);

/* `reform` may be all zeros. */
void reconfiguration_free(struct reconfiguration *change);
