/* The later version wins, except that credits add up. A host knows which version of a credit it has
 * added to. If Redis has another by then, the host adds its amount to that one and sends it again.
 */
#include "cluster/syncer/record_merge.h"

#include "control/record_sweep.h"

/* An automatic ban is needed for as long as its step is remembered. */
static bool has_ended(const struct draft *draft, uint64_t now)
{
    if (draft->data.type >= RATEMAP_BAN && (draft->state == 0 || draft->data.ban.step == 0))
        return now >= draft->state;
    return now >= draft->data.expires_ns;
}

static bool put(struct locked_map *locked, struct draft draft, ratemap_error *error)
{
    if (!locked_add_records(locked, error))
        return false;

    const struct region_view *region_view = locked->region_view;
    if (!records_have_room(region_view, &draft, 1) && !records_sweep(region_view, error))
        return false;
    return (records_have_room(region_view, &draft, 1) && record_put(region_view, draft, NULL)) ||
           fail_records_full(&region_view->records.current.stored, error);
}

/* A check may end a ban meanwhile, and then the CAS fails. */
static void set_version(const struct record_ref *ref, uint64_t old, uint64_t version)
{
    if (shared_cas(RECORD_WORD(ref, version), old, version) && !(version & 1))
        shared_increment(&ref->table->header->changes);
}

static void set_base(const struct record_ref *ref, const struct record_data *remote)
{
    shared_store(RECORD_WORD(ref, credit.base_granted_milli), remote->credit.granted_milli);
    shared_store(RECORD_WORD(ref, credit.base_version), remote->version >> 1);
}

/* The balance is only a cache of Redis's, so it may be estimated. */
static bool put_credit(struct locked_map *locked, struct draft draft, const struct record_ref *ref,
                       const struct record_data *local, ratemap_error *error)
{
    uint64_t spent = subtract_or_zero(local->credit.granted_milli, ref->head.seen.state);

    draft.state = subtract_or_zero(draft.data.credit.granted_milli,
                                   local->credit.id == draft.data.credit.id ? spent : 0);
    return put(locked, draft, error);
}

/* For a credit that has changed here since its base. */
static bool merge_credits(struct locked_map *locked, struct draft remote, bool is_own,
                          const struct record_ref *ref, const struct record_data *local,
                          ratemap_error *error)
{
    uint64_t now = records_now(locked->region_view);
    uint64_t version = version_after(max_u64(local->version, remote.data.version));

    if (is_own || has_ended(&remote, now) || now >= local->expires_ns) {
        if (remote.data.credit.id != local->credit.id)
            remote.data.credit.granted_milli = local->credit.base_granted_milli;
        set_base(ref, &remote.data);
        set_version(ref, local->version, version);
        return true;
    }
    remote.data.credit.granted_milli +=
        subtract_or_zero(local->credit.granted_milli, local->credit.base_granted_milli);
    remote.data.expires_ns = max_u64(remote.data.expires_ns, local->expires_ns);
    remote.data.version = version;
    return put_credit(locked, remote, ref, local, error);
}

static void end(const struct region_view *region_view, const struct draft *remote)
{
    struct record_data data;

    record_end(region_view, remote->fingerprint);

    struct record_ref ref = record_find_settled(region_view, remote->fingerprint, &data);
    if (ref.head.slot)
        set_version(&ref, data.version, remote->data.version);
    record_retire(region_view, remote->fingerprint, NO_END - 1);
}

bool record_merge(struct locked_map *locked, struct draft remote, bool is_own, ratemap_error *error)
{
    const struct region_view *region_view = locked->region_view;
    uint64_t now = records_now(region_view), version = remote.data.version >> 1;
    bool is_credit = remote.data.type == RATEMAP_CREDIT;
    struct record_data local;
    struct record_ref ref = region_view->records.current.header
                                ? record_find_settled(region_view, remote.fingerprint, &local)
                                : (struct record_ref){0};

    if (!ref.head.slot)
        return has_ended(&remote, now) || put(locked, remote, error);

    /* A network that is set for this host alone stays, unless the cluster's lasts longer. */
    if (!(local.flags & RECORD_CLUSTER) && now < record_end_ns(&local, ref.head.seen) &&
        (has_ended(&remote, now) || remote.state <= ref.head.seen.state))
        return true;

    if (local.version >> 1 == version) {
        if (is_credit)
            set_base(&ref, &remote.data);
        set_version(&ref, local.version, remote.data.version);
        record_retire(region_view, remote.fingerprint, now);
    } else if (is_credit && local.version >> 1 != local.credit.base_version) {
        return merge_credits(locked, remote, is_own, &ref, &local, error);
    } else if ((local.flags & RECORD_CLUSTER) && local.version >> 1 > version) {
        if (is_credit)
            shared_store(RECORD_WORD(&ref, credit.base_version), version);
        set_version(&ref, local.version, local.version & ~UINT64_C(1));
    } else if (has_ended(&remote, now)) {
        end(region_view, &remote);
    } else {
        return is_credit ? put_credit(locked, remote, &ref, &local, error)
                         : put(locked, remote, error);
    }
    return true;
}
