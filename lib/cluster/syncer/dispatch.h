/* The syncer's work: each request from the exchange, and each leased key that is due, becomes at
 * most one call to Redis.
 */
#pragma once

#include "cluster/syncer/lease_registry.h"
#include "cluster/syncer/script_codec.h"

struct dispatcher {
    struct lease_registry registry;
    struct redis_client *client;
    struct key_prefix prefix;
    size_t reviews_in_flight;
    struct job *unrouted; /* they were queued for a key that has been forgotten */
};

void dispatcher_open(struct dispatcher *dispatcher, ratemap *map, uint64_t term, int64_t host);

/* The client must have been freed. */
void dispatcher_close(struct dispatcher *dispatcher);

void dispatcher_handle_requests(struct dispatcher *dispatcher, const uint64_t *serials,
                                size_t count);

/* Does some of what is due. Returns when to call it again, unless a reply comes first. */
uint64_t dispatcher_run_timers(struct dispatcher *dispatcher, uint64_t now);
