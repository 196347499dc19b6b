/* The leader's private index of cluster policies and leased keys. A new leader rebuilds it. */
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
    struct leased_key **keys; /* indexed by slot; NULL with lease = off */
    uint64_t next_sweep_slot;
};

/* Initialize the first four fields and zero the rest. */
struct lease_registry {
    ratemap *map;
    uint64_t term;
    int64_t host; /* the next policy's host id; each policy numbers its reports from 1 */
    void (*on_remove)(struct leased_key *); /* detaches the key's jobs */

    struct region_view *region_view;  /* pinned */
    struct cluster_policy **policies; /* sorted by block offset */
    size_t count;
    struct timer_heap timers;
};

/* Updates the policies from the map's current region view. False if out of memory. */
bool registry_refresh(struct lease_registry *registry);
void registry_close(struct lease_registry *registry);

/* Returns NULL if there is no such cluster policy. */
struct cluster_policy *registry_find_policy(const struct lease_registry *registry,
                                            uint64_t block_offset);

/* Returns NULL if the key has no slot and none may or can be added. */
struct leased_key *registry_find_key(struct lease_registry *registry, struct cluster_policy *policy,
                                     const struct mailbox_request *request, bool may_add);
void registry_remove_key(struct lease_registry *registry, struct leased_key *key);

/* Scans the next batch of slots for keys whose notice was lost, for example in a crash. */
void registry_sweep(struct lease_registry *registry);

/* Drains the policies that a reconfiguration has marked, or all of them if `is_stopping`. */
void registry_update_draining(struct lease_registry *registry, bool is_stopping, uint64_t now);
