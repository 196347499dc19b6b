/* Route matching for the worker, which also logs what a match could not use. */
#pragma once

#include "config/route.h"

/* Why a key of a match is not the one that its route asks for. */
struct key_fallback {
    ratemap_route *route; /* NULL if no key fell back; the rest is then not set */
    struct key_part part;
    const char *client_cause; /* static text, if the part is `ip` */
};

struct match_report {
    struct key_fallback fallback;
    const char *invalid; /* with RATEMAP_ERR_KEY: static text that says what is wrong */
};

/* ratemap_route_match, which also fills `report`. */
int routes_match(ratemap *map, const ratemap_http_request *request, ratemap_match *match,
                 struct match_report *report);
