/* The later version wins, except that credits add up. A host knows which version of a credit it has
 * added to. If Redis has another by then, the host adds its amount to that one and sends it again.
 */
#include "cluster/syncer/record_merge.h"

#include "cluster/check/from_lease.h"
#include "control/record_sweep.h"

#define SWEEP_INTERVAL_NS NS_PER_SECOND

/* An automatic ban is needed for as long as its step is remembered. */
static bool has_ended(const struct draft *draft, uint64_t now)
{
    if (draft->data.type >= RATEMAP_RECORD_BAN && (draft->state == 0 || draft->data.ban.step == 0))
        return now >= draft->state;
    return now >= draft->data.expires_ns;
}

static bool put(struct merger *merger, struct draft draft)
{
    if (!locked_add_records(&merger->locked, &merger->error))
        return false;

    const struct region_view *region_view = merger->locked.region_view;
    uint64_t now = records_now(region_view);

    if (now >= merger->next_sweep_ns && !records_have_room(region_view, &draft, 1)) {
        merger->next_sweep_ns = now + SWEEP_INTERVAL_NS;
        if (!records_sweep(region_view, &merger->error))
            return false;
    }
    return (records_have_room(region_view, &draft, 1) && record_put(region_view, draft, NULL)) ||
           fail_records_full(&region_view->records.current.stored, &merger->error);
}

/* A check may end a ban meanwhile, and then the CAS fails. */
static void set_version(const struct record_ref *ref, uint64_t old, uint64_t version)
{
    if (shared_cas(RECORD_WORD(ref, version), old, version) && !(version & 1))
        shared_increment(&ref->table->header->changes);
}

static void set_base(const struct record_ref *ref, struct credit_write base)
{
    shared_store(RECORD_WORD(ref, credit.base_granted_milli), base.granted_milli);
    shared_store(RECORD_WORD(ref, credit.base_version), base.version);
}

/* This host's copy of a record. */
struct local_record {
    struct record_ref ref;
    struct record_data data;
};

static void end(const struct region_view *region_view, const struct draft *remote)
{
    const struct view *view = region_view_find_id(region_view, remote->data.policy);
    bool is_ban = remote->data.type == RATEMAP_RECORD_BAN;
    struct record_data data;

    /* The key may have been reset too. A denial from before that must not start another ban. */
    if (is_ban && view && sharing_is_leased(&view->quota.sharing))
        lease_forget_denial(view, key_of_record(view, remote->fingerprint, RATEMAP_RECORD_BAN));
    record_end(region_view, remote->fingerprint);

    /* A check may already have started the next ban. */
    struct record_ref ref = record_find_settled(region_view, remote->fingerprint, &data);
    if (ref.head.slot && (!is_ban || ref.head.seen.state == 0))
        set_version(&ref, data.version, remote->data.version);
    record_retire(region_view, remote->fingerprint, NO_END - 1);
}

/* A credit's balance is only a cache of Redis's, so it may be estimated. */
static bool replace(struct merger *merger, const struct local_record *local, struct draft draft)
{
    if (has_ended(&draft, records_now(merger->locked.region_view))) {
        end(merger->locked.region_view, &draft);
        return true;
    }
    if (draft.data.type == RATEMAP_RECORD_CREDIT && draft.data.credit.id == local->data.credit.id)
        draft.state = subtract_or_zero(
            draft.data.credit.granted_milli,
            subtract_or_zero(local->data.credit.granted_milli, local->ref.head.seen.state));
    return put(merger, draft);
}

/* Adds what was granted here since `base` to a credit that another host has changed meanwhile.
 * Redis counts spending under the id, so only what is unspent may move to another id. */
static bool add_credits(struct merger *merger, const struct local_record *local,
                        struct credit_write base, struct draft sum)
{
    struct record_data *data = &sum.data;
    uint64_t added = subtract_or_zero(local->data.credit.granted_milli, base.granted_milli);

    data->version = version_after(max_u64(local->data.version, data->version));
    if (has_ended(&sum, records_now(merger->locked.region_view))) {
        data->credit.id = data->version >> 1;
        data->credit.granted_milli = data->credit.base_granted_milli = 0;
    }
    if (data->credit.id == local->data.credit.id)
        data->credit.granted_milli = max_u64(data->credit.granted_milli, base.granted_milli);
    else
        added = min_u64(added, local->ref.head.seen.state);
    sum.state = data->credit.granted_milli += added;
    data->expires_ns = max_u64(data->expires_ns, local->data.expires_ns);
    return replace(merger, local, sum);
}

static bool merge_credit(struct merger *merger, const struct local_record *local,
                         const struct remote_record *remote)
{
    const struct region_view *region_view = merger->locked.region_view;
    const struct record_data *ours = &local->data, *theirs = &remote->draft.data;
    uint64_t now = records_now(region_view), our_version = ours->version >> 1;
    struct credit_write base = {ours->credit.base_version, ours->credit.base_granted_milli};
    struct credit_write sent = record_own_write(region_view, remote, our_version);

    /* Redis may have accepted a change whose reply was lost. An id is a credit's first version. */
    if (sent.version > base.version)
        base = (struct credit_write){sent.version,
                                     sent.version >= ours->credit.id ? sent.granted_milli : 0};

    bool is_later = our_version > theirs->version >> 1;
    if (base.version != theirs->version >> 1) {
        if (base.version == our_version || now >= ours->expires_ns) {
            if (!is_later || (base.version != our_version && ours->credit.id != theirs->credit.id))
                return replace(merger, local, remote->draft);
        } else if (base.granted_milli > 0 || !has_ended(&remote->draft, now)) {
            return add_credits(merger, local, base, remote->draft);
        }
    }

    /* This host's copy replaces the one in Redis as it is. */
    set_base(&local->ref, (struct credit_write){theirs->version >> 1, base.granted_milli});
    set_version(&local->ref, ours->version,
                is_later ? our_version << 1 : version_after(theirs->version));
    return true;
}

/* Another host may have started an automatic ban before it heard of an operator's longer one. The
 * script has the same rule, for when the operator's ban reaches Redis first. */
static bool outlasts(const struct local_record *local, const struct draft *remote)
{
    return is_automatic_ban(&remote->data) && remote->state != 0 &&
           !(remote->data.flags & RECORD_AFTER_UNBAN) && local->data.ban.step == 0 &&
           local->ref.head.seen.state >= remote->state;
}

bool record_merge(struct merger *merger, const struct remote_record *remote)
{
    const struct region_view *region_view = merger->locked.region_view;
    const struct draft *draft = &remote->draft;
    uint64_t now = records_now(region_view), version = draft->data.version >> 1;
    bool is_credit = draft->data.type == RATEMAP_RECORD_CREDIT;
    struct local_record local = {0};

    if (region_view->records.current.header)
        local.ref = record_find_settled(region_view, draft->fingerprint, &local.data);
    if (!local.ref.head.slot)
        return has_ended(draft, now) || put(merger, *draft);

    /* A network that is set for this host alone stays, unless the cluster's lasts longer. */
    if (!(local.data.flags & RECORD_CLUSTER)) {
        uint64_t end_ns = record_end_ns(&local.data, local.ref.head.seen);

        return has_ended(draft, now) || (now < end_ns && draft->state <= end_ns) ||
               put(merger, *draft);
    }

    if (local.data.version >> 1 == version) {
        if (is_credit)
            set_base(&local.ref, (struct credit_write){version, draft->data.credit.granted_milli});
        set_version(&local.ref, local.data.version, draft->data.version);
        record_retire(region_view, draft->fingerprint, now);
        return true;
    }
    if (is_credit)
        return merge_credit(merger, &local, remote);
    if (local.data.version >> 1 > version)
        set_version(&local.ref, local.data.version, local.data.version & ~UINT64_C(1));
    else if (outlasts(&local, draft))
        set_version(&local.ref, local.data.version, version_after(draft->data.version));
    else
        return replace(merger, &local, *draft);
    return true;
}
