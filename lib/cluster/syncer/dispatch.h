/* Turns each mailbox request, and each leased key that is due, into at most one call to Redis. A
 * leased key has one call in flight at a time. Later requests queue behind it, and most are then
 * admitted from the lease that it brings or denied from its cached reply. */
#pragma once

#include "cluster/syncer/lease_registry.h"
#include "cluster/syncer/script_codec.h"

/* The other groups of calls are for policies and for reviews. */
#define RECORD_SYNC_GROUP (REDIS_GROUPS - 1)

struct dispatcher {
    struct lease_registry registry;
    struct redis_client *client;
    struct key_prefix prefix;
    size_t reviews_in_flight;
    struct job *unrouted; /* jobs to route again: undos, and those whose key was removed */
    struct job *deferred; /* undos that could not be sent, until `retry_ns` */
    uint64_t retry_ns;
};

void dispatcher_open(struct dispatcher *dispatcher, ratemap *map, uint64_t term, int64_t host);

/* Free the Redis client first. */
void dispatcher_close(struct dispatcher *dispatcher);

void dispatcher_handle_requests(struct dispatcher *dispatcher, const uint64_t *serials,
                                size_t count);

/* Peeks at a key whose credit has changed, so that Redis keeps what is spent for long enough. */
void dispatcher_renew_credit(struct dispatcher *dispatcher, const struct view *view,
                             uint64_t fingerprint, struct key_digest name);

/* Reviews some of the keys that are due. Returns when to call again, unless a reply comes first. */
uint64_t dispatcher_run_timers(struct dispatcher *dispatcher, uint64_t now);
