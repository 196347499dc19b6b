/* From an Apache request to the library's: which policies, keys and costs. */
#pragma once

#include "directives.h"

/* Beside the library's errors, of which RATEMAP_ERR_KEY and _COST are the client's fault. This one
 * has been logged already. */
#define TERMS_ERR_LOGGED (-63)

/* Both fill `match`, and return RATEMAP_OK or an error. */
int terms_from_routes(request_rec *r, ratemap *map, ratemap_match *match);

/* A limit whose policy is missing is an error only if `is_strict`: else the others still apply, and
 * it is an error only if none is left. */
int terms_from_limits(request_rec *r, ratemap *map, const struct rule *rule, bool is_strict,
                      ratemap_match *match);
