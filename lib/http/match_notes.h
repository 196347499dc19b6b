/* What a match keeps in its `reserved` words for ratemap_route_check. */
#pragma once

#include "http/client_ban.h"

struct __attribute__((may_alias)) match_notes {
    const ratemap *map;
    union {
        ratemap_route *fallback_route;
        uint64_t banned_at_ns;
    };
    int64_t ban_ns;        /* if this is not 0, the only request is from ban_request_init */
    struct address client; /* the banned one, or else from address_to_ban */
    bool is_ambiguous;
    bool has_several_routes; /* that have made its requests */
    bool lacks_response;     /* it needs one that the caller will not see */
    bool needs_clock;        /* settling it needs the elapsed time */
    uint16_t unsettled;      /* one bit for each request that needs the response */
};

static_assert(sizeof(struct match_notes) <= sizeof((ratemap_match *)NULL)->reserved,
              "the notes do not fit in a match");
static_assert(RATEMAP_ROUTE_POLICIES_MAX <= 16, "`unsettled` has too few bits");

static inline struct match_notes *notes_of(const ratemap_match *match)
{
    return (void *)match->reserved;
}
