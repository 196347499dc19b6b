/* The syncer's work: each request from the exchange, and each leased key that is due, becomes at
 * most one call to Redis.
 */
#pragma once

#include "cluster/syncer/lease_registry.h"
#include "cluster/syncer/script_codec.h"

struct desk {
    struct books books;
    struct redis_client *client;
    struct key_stem stem;
    size_t reviews_out;
    struct job *homeless; /* they were queued for a key that has been forgotten */
};

void desk_open(struct desk *desk, ratemap *map, uint64_t term, int64_t host);

/* The client must have been freed. */
void desk_close(struct desk *desk);

void desk_take(struct desk *desk, const uint64_t *serials, size_t count);

/* Does some of what is due. Returns when to call it again, unless a reply comes first. */
uint64_t desk_review(struct desk *desk, uint64_t now);
