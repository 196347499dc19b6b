/* What one term of a syncer knows of the cluster policies and their leased keys. All of it is
 * private, and a successor does without it.
 */
#pragma once

#include "cluster/lease/lease_entry.h"
#include "cluster/syncer/timer_heap.h"
#include "handle/map.h"

/* A lease entry with the requests that are waiting for it. */
struct leased_key {
    struct timer timer; /* first, so that a timer can be cast to its key */
    struct lease_entry entry;
    struct cluster_policy *policy;
    struct key_digest name;

    struct job *job; /* the call in flight, or NULL */
    struct job *queued, *last_queued;
    uint64_t queued_cost;
};

struct cluster_policy {
    const struct view *view;
    struct lease_owner owner;
    struct leased_key **keys; /* one for each slot; NULL with lease = off */
    uint64_t next_sweep_slot; /* the next slot to look at */
};

/* Start it as zeros, with the first four set. */
struct lease_registry {
    ratemap *map;
    uint64_t term;
    int64_t host; /* the next account's, as each numbers its reports from 1 */
    void (*on_remove)(struct leased_key *); /* to detach its jobs */

    struct region_view *region_view;  /* pinned */
    struct cluster_policy **policies; /* by their blocks' offsets */
    size_t count;
    struct timer_heap timers;
};

/* Brings the accounts up to the map's snapshot. False if there is no memory. */
bool registry_refresh(struct lease_registry *registry);
void registry_close(struct lease_registry *registry);

/* NULL if there is none. */
struct cluster_policy *registry_find_policy(const struct lease_registry *registry,
                                            uint64_t block_offset);

/* NULL if the key is not leased, and may not or cannot be. */
struct leased_key *registry_find_key(struct lease_registry *registry, struct cluster_policy *policy,
                                     const struct mailbox_request *request, bool may_add);
void registry_remove_key(struct lease_registry *registry, struct leased_key *key);

/* Looks at some more slots for keys that no notice has announced, as after a death. */
void registry_sweep(struct lease_registry *registry);

/* Where a change asks for it, or everywhere, has the keys give back what they hold and take no
 * more. */
void registry_update_draining(struct lease_registry *registry, bool is_stopping, uint64_t now);
