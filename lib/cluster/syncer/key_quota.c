/* The syncer's pinned view may be stale, and its records gone. So these use the policy's latest. */
#include "cluster/syncer/key_quota.h"

#include <stdlib.h>

#include "check/credit.h"

/* Returns false if the view is stale. `storage` gets no algorithm if the key has no own quota. */
static bool read_quota(const struct view *view, const struct view *pinned, uint64_t fingerprint,
                       struct quota *storage)
{
    struct key_view key;
    struct credit credit;

    if (!view || !view->local || view->quota.row != pinned->quota.row ||
        !view->policy.calendar != !pinned->policy.calendar ||
        !view_may_have_record(view, fingerprint))
        return !view || view_is_current(view);

    int status = key_view_find(&key, view, fingerprint, BY_CLOCK);
    if (status != 0 || !credit_find(&credit, view, fingerprint, BY_CLOCK))
        return status < 0;

    credit_add_to_quota(&credit, &key);
    if (key.view != view)
        *storage = key.view->quota;
    if (key.view != view && view->policy.calendar)
        storage->params.window.calendar = pinned->params.window.calendar;
    return true;
}

const struct quota *key_quota_find(const struct cluster_policy *policy, uint64_t fingerprint,
                                   struct quota *storage)
{
    ratemap_policy *handle = policy->view->handle;

    storage->algorithm = NULL;
    for (bool is_done = false; !is_done && policy_refresh(handle) == 0;) {
        urcu_bp_read_lock();
        is_done = read_quota(atomic_load(&handle->view), policy->view, fingerprint_of(fingerprint),
                             storage);
        urcu_bp_read_unlock();
    }
    return storage->algorithm ? storage : &policy->view->quota;
}

/* If memory runs out, the key has the policy's limit until the next call. */
bool key_quota_refresh(struct leased_key *key)
{
    struct lease_entry *entry = &key->entry;
    uint64_t old_shape = lease_entry_quota(entry)->shape;
    struct quota own;

    if (key_quota_find(key->policy, entry->tag, &own) != &own) {
        free(entry->own_quota);
        entry->own_quota = NULL;
    } else if (entry->own_quota || (entry->own_quota = malloc(sizeof own))) {
        *entry->own_quota = own;
    }

    bool has_changed = lease_entry_quota(entry)->shape != old_shape;
    entry->must_drain |= has_changed;
    return has_changed;
}

void key_quota_set_credit(const struct cluster_policy *policy, uint64_t fingerprint,
                          uint64_t credit_id, uint64_t granted_milli, uint64_t left_milli)
{
    struct credit credit;

    urcu_bp_read_lock();
    const struct view *view = atomic_load(&policy->view->handle->view);
    if (view && credit_find(&credit, view, fingerprint_of(fingerprint), BY_CLOCK) &&
        credit.ref.head.slot && credit.data.credit.id == credit_id &&
        credit.data.credit.granted_milli == granted_milli)
        credit_set_left(&credit, left_milli);
    urcu_bp_read_unlock();
}
