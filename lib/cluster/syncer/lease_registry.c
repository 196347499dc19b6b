#include "cluster/syncer/lease_registry.h"

#include <stdlib.h>
#include <string.h>

#include "table/lookup.h"

/* Half a megabyte per heartbeat, which scans a table for 100,000 keys in under a second. */
#define SWEEP_SLOTS 32768

static uint64_t read_clock(const void *clock)
{
    return clock_now(clock);
}

static uint64_t slot_count(const struct cluster_policy *policy)
{
    return table_slot_count(&policy->view->table);
}

void registry_remove_key(struct lease_registry *registry, struct leased_key *key)
{
    struct cluster_policy *policy = key->policy;

    policy->keys[key->entry.slot - policy->view->table.slots] = NULL;
    timer_heap_remove(&registry->timers, &key->timer);
    registry->on_remove(key);
    free(key->entry.own_quota);
    free(key);
}

static void drain_keys(struct lease_registry *registry, const struct cluster_policy *policy)
{
    for (uint64_t i = 0; i < slot_count(policy); i++) {
        struct leased_key *key = policy->keys[i];
        if (key)
            key->entry.must_drain = true;
        if (key && !key->job)
            timer_heap_update(&registry->timers, &key->timer, 0);
    }
}

static void close_policy(struct lease_registry *registry, struct cluster_policy *policy)
{
    for (uint64_t i = 0; policy->keys && i < slot_count(policy); i++) {
        if (policy->keys[i])
            registry_remove_key(registry, policy->keys[i]);
    }
    free(policy->keys);
    free(policy);
}

static void set_policy_view(struct cluster_policy *policy, const struct view *view)
{
    policy->view = view;
    policy->owner.quota = &view->quota;
    policy->owner.table = &view->table;
}

static struct cluster_policy *open_policy(struct lease_registry *registry, const struct view *view)
{
    struct cluster_policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;

    policy->owner = (struct lease_owner){
        .term = 1 + (unsigned)(registry->term % LEASE_TERMS),
        .host = registry->host++,
        .now = read_clock,
        .clock = &registry->map->region.clock,
    };
    set_policy_view(policy, view);
    if (slot_count(policy) == 0 ||
        (policy->keys = calloc(slot_count(policy), sizeof(struct leased_key *))))
        return policy;
    free(policy);
    return NULL;
}

struct cluster_policy *registry_find_policy(const struct lease_registry *registry,
                                            uint64_t block_offset)
{
    for (size_t low = 0, high = registry->count; low < high;) {
        size_t middle = (low + high) / 2;
        uint64_t offset = registry->policies[middle]->view->block_offset;

        if (offset == block_offset)
            return registry->policies[middle];
        if (offset < block_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* Both region views are pinned, so a table that was kept has the same address in both. */
static struct cluster_policy *policy_for(struct lease_registry *registry, const struct view *view)
{
    struct cluster_policy *policy = registry_find_policy(registry, view->block_offset);

    if (!policy || policy->view->table.slots != view->table.slots)
        return open_policy(registry, view);

    const struct quota *old = &policy->view->quota, *next = &view->quota;
    bool is_same = old->row == next->row &&
                   memcmp(&old->limit, &next->limit, sizeof next->limit) == 0 &&
                   memcmp(&old->sharing, &next->sharing, sizeof next->sharing) == 0;
    set_policy_view(policy, view);
    if (!is_same)
        drain_keys(registry, policy);
    return policy;
}

static int compare_policies(const void *a, const void *b)
{
    uint64_t left = (*(struct cluster_policy *const *)a)->view->block_offset;
    uint64_t right = (*(struct cluster_policy *const *)b)->view->block_offset;
    return (left > right) - (left < right);
}

/* Closes the old policies that are not in the new list. */
static void replace_policies(struct lease_registry *registry, struct region_view *next,
                             struct cluster_policy **policies, size_t count)
{
    struct lease_registry last = *registry;

    registry->region_view = next;
    registry->policies = policies;
    registry->count = count;
    for (size_t i = 0; i < last.count; i++) {
        if (registry_find_policy(registry, last.policies[i]->view->block_offset) !=
            last.policies[i])
            close_policy(registry, last.policies[i]);
    }
    free(last.policies);
    if (last.region_view)
        map_unpin(registry->map, last.region_view);
}

bool registry_refresh(struct lease_registry *registry)
{
    if (registry->region_view == atomic_load(&registry->map->region_view))
        return true;

    struct region_view *next = map_pin(registry->map);
    uint64_t policy_count = next->revision.catalog->count;
    struct cluster_policy **policies = calloc(policy_count, sizeof(struct cluster_policy *));
    size_t count = 0;
    bool ok = policies;

    for (uint64_t i = 0; ok && i < policy_count; i++) {
        if (next->views[i].local &&
            (ok = (policies[count] = policy_for(registry, &next->views[i]))))
            count++;
    }
    if (count > 0)
        qsort(policies, count, sizeof(struct cluster_policy *), compare_policies);
    replace_policies(registry, next, policies, count);
    return ok;
}

void registry_close(struct lease_registry *registry)
{
    replace_policies(registry, NULL, NULL, 0);
    free(registry->timers.heap);
}

static struct leased_key *key_at(struct lease_registry *registry, struct cluster_policy *policy,
                                 struct slot_ref ref, struct key_digest name)
{
    struct leased_key **cell = &policy->keys[ref.slot - policy->view->table.slots];

    if (*cell && (*cell)->entry.tag == ref.seen.tag)
        return *cell;
    if (*cell)
        registry_remove_key(registry, *cell);

    /* The slot was read before this test, so a replaced syncer cannot take it from its successor.
     */
    if (!leader_holds_term(registry->map->mailbox.leader_state, registry->term))
        return NULL;

    struct leased_key *key = calloc(1, sizeof *key);
    if (!key || !lease_entry_adopt(&key->entry, &policy->owner, ref) ||
        !timer_heap_add(&registry->timers, &key->timer, 0)) {
        free(key);
        return NULL;
    }
    key->policy = policy;
    key->name = name;
    lease_write_digest(&policy->view->table, ref, name);
    return *cell = key;
}

struct leased_key *registry_find_key(struct lease_registry *registry, struct cluster_policy *policy,
                                     const struct mailbox_request *request, bool may_add)
{
    const struct table *table = &policy->view->table;
    if (!policy->keys)
        return NULL;

    struct slot_ref ref = table_find(table, fingerprint_of(request->fingerprint));
    if (!ref.slot && may_add)
        ref = table_find_or_insert(table, fingerprint_of(request->fingerprint));
    return ref.slot ? key_at(registry, policy, ref, request->name) : NULL;
}

/* Neither a claim nor a slot without a digest has taken credit. If its creator is still alive, it
 * will allocate another. */
static void sweep_slot(struct lease_registry *registry, struct cluster_policy *policy,
                       uint64_t index)
{
    struct slot_ref ref = table_slot_ref(&policy->view->table, index);
    enum slot_kind kind = tag_kind(ref.seen.tag);
    struct key_digest name;

    if (kind == SLOT_EMPTY)
        return;
    if (kind == SLOT_OCCUPIED && lease_read_digest(&policy->view->table, ref, &name))
        key_at(registry, policy, ref, name);
    else if (kind != SLOT_OCCUPIED || (!policy->keys[index] && lease_balance(ref.seen.state) >= 0))
        slot_clear(ref);
}

void registry_sweep(struct lease_registry *registry)
{
    for (size_t i = 0; i < registry->count; i++) {
        struct cluster_policy *policy = registry->policies[i];
        for (uint64_t left = min_u64(SWEEP_SLOTS / registry->count, slot_count(policy)); left > 0;
             left--) {
            sweep_slot(registry, policy, policy->next_sweep_slot++);
            policy->next_sweep_slot *= policy->next_sweep_slot < slot_count(policy);
        }
    }
}

void registry_update_draining(struct lease_registry *registry, bool is_stopping, uint64_t now)
{
    for (size_t i = 0; i < registry->count; i++) {
        struct cluster_policy *policy = registry->policies[i];
        bool was_draining = policy->owner.is_draining;

        policy->owner.is_draining =
            is_stopping || now < shared_load(&policy->view->block->leases.drain_until_ns);
        if (policy->owner.is_draining && !was_draining)
            drain_keys(registry, policy);
    }
}
