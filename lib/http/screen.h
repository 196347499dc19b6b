/* Looks a request's client up in the banned and allowed networks, before any limit is checked. */
#pragma once

#include "check/bans.h"
#include "handle/map.h"
#include "http/client.h"
#include "records/networks.h"

/* All zeros for a client that is in neither. */
struct screening {
    bool is_allowed;
    int64_t ban_ns; /* the time left, or RATEMAP_NEVER */
    uint64_t now;   /* only with a ban */
};

struct screening screening_at(const ratemap *map, const ratemap_http_request *request,
                              struct network_listing listing);

/* Returns false if the caller must start again with the current region view. */
static ALWAYS_INLINE bool screen_client(const ratemap *map, const struct region_view *region_view,
                                        const ratemap_http_request *request,
                                        const struct address *address, struct screening *screening)
{
    struct network_listing listing;

    if (!networks_find(&region_view->records, map->region.secret, address, &listing))
        return false;
    if (unlikely(listing.banned_until_ns | listing.allowed_until_ns))
        *screening = screening_at(map, request, listing);
    return true;
}

/* The same for a valid request that no route is matched to. It sets `client` if it finds anything.
 */
struct screening screen_request(const ratemap *map, const ratemap_http_request *request,
                                struct client *client);

/* The request that stands for a client's ban. */
static inline ratemap_request ban_request(ratemap *map, const char *key, int key_length)
{
    return (ratemap_request){&map->client_ban, key, (size_t)key_length, .cost = 1};
}

static inline void ban_fill_decision(const ratemap_request *request, struct screening screening,
                                     ratemap_decision *out)
{
    *out = (ratemap_decision){.policy = request->policy};
    decision_set_banned(out, screening.ban_ns);
}

/* Counts and logs the denial of a ban_request. */
void ban_count_denial(const ratemap_request *request, struct screening screening);

/* The address that a denial may ban. It is none if clients share it because theirs is unknown. */
static inline struct address address_to_ban(const struct client *client)
{
    return client->fallback_cause ? (struct address){FAMILY_NONE, {0}} : client->address;
}

/* For a check that no route has made. If `decision` has started a ban with `ban_scope = client`, or
 * may do so once it is no longer pending, that includes the request's client. */
void ban_client_of(const ratemap_decision *decision, const ratemap_http_request *request);
