/* The access control list (ACL) is the banned and allowed networks. A request's client is looked up
 * in it before any limit is checked. */
#pragma once

#include "check/bans.h"
#include "handle/map.h"
#include "http/client.h"
#include "records/networks.h"

/* All zeros for a client that is in neither. */
struct acl_result {
    bool is_allowed;
    int64_t ban_ns; /* the time left, or RATEMAP_NEVER */
    uint64_t now;   /* only with a ban */
};

/* An unfenced read is early by less than a client can notice. */
static ALWAYS_INLINE void acl_result_set(struct acl_result *acl, const ratemap *map,
                                         const ratemap_http_request *request,
                                         const struct network_listing *listing)
{
    uint64_t now = request->now_ns > 0 ? (uint64_t)request->now_ns : 0;

    if (!(request->flags & RATEMAP_AT) && !clock_now_unfenced(&map->region.clock, &now))
        now = clock_now(&map->region.clock);
    acl->is_allowed = now < listing->allowed_until_ns;
    acl->ban_ns = acl->is_allowed ? 0 : time_left_ns(listing->banned_until_ns, now);
    acl->now = now;
}

/* Returns false if the caller must start again with the current region view. */
static ALWAYS_INLINE bool acl_check_client(const ratemap *map,
                                           const struct region_view *region_view,
                                           const ratemap_http_request *request,
                                           const struct address *address, struct acl_result *acl)
{
    struct network_listing listing;

    if (!networks_find(&region_view->records, map->region.secret, address, &listing))
        return false;
    if (unlikely(listing.banned_until_ns | listing.allowed_until_ns))
        acl_result_set(acl, map, request, &listing);
    return true;
}

/* The same for a valid request that no route is matched to. A CORS preflight counts as allowed. It
 * sets `client` if that is banned. */
struct acl_result acl_check_request(const ratemap *map, const ratemap_http_request *request,
                                    struct client *client);
