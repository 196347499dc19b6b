/* The ban of a client's address: starting one, and denying its requests. */
#pragma once

#include "check/bans.h"
#include "handle/map.h"
#include "http/client.h"

/* The request that stands for a client's ban. */
static inline void ban_request_init(ratemap_request *request, ratemap *map, const char *key,
                                    int key_length)
{
    *request = (ratemap_request){.cost = 1};
    request->policy = &map->client_ban;
    request->key = key;
    request->key_len = (size_t)key_length;
}

static inline void ban_fill_decision(const ratemap_request *request, int64_t ban_ns,
                                     ratemap_decision *out)
{
    *out = (ratemap_decision){.policy = request->policy};
    decision_set_banned(out, ban_ns);
}

/* Counts and logs the denial of that request. */
void ban_count_denial(const ratemap_request *request, const struct address *address, uint64_t now);

/* The address that a denial may ban. It is none if clients share it because theirs is unknown. */
static inline struct address address_to_ban(const struct client *client)
{
    return client->fallback_cause ? (struct address){FAMILY_NONE, {0}} : client->address;
}

/* For a check that no route has made. If `decision` has started a ban with `ban_scope = client`, or
 * may do so once it is no longer pending, that includes the request's client. */
void ban_client_of(const ratemap_decision *decision, const ratemap_http_request *request);
