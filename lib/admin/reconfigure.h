/* Making a live region match a policy file. */
#pragma once

#include "handle/map.h"

/* The catalogs on either side of a change, for the caller to free. */
struct reform {
    struct edition before;
    struct edition after;
};

/* Plans what reform_fully would do, and does none of it. */
bool reform_plan(ratemap *map, const struct config *config, struct reform *reform,
                 ratemap_error *error);

/* Whether there is room for the change. */
bool reform_fits(ratemap *map, const struct reform *reform, ratemap_error *error);

/* Removes what the file leaves out, and finishes whatever an earlier caller left undone. */
bool reform_fully(ratemap *map, const struct config *config, struct reform *reform,
                  ratemap_error *error);

/* For an opener: removes nothing, and waits for nobody if there is nothing to change. */
bool reform_on_open(ratemap *map, ratemap_error *error);

/* `reform` may be all zeros. */
void reform_free(struct reform *reform);
