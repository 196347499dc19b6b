/* A key's usage moves in three ways, and each is exact.
 *
 *   (A) Import. Every attempt on the policy's table looks for an override after it has read or
 *       claimed the key's slot. Once the record is linked, an importer cancels the key's claims and
 *       changes its slot's epoch. So a charge either comes before that and is imported, or fails
 *       and then finds the record. Any process may import, and one CAS on the head wins. An
 *       override that replaces another takes its usage as in records/table.h (C).
 *   (B) Revert. When an override has ended, one CAS on the head converts its usage to the policy's
 *       limit. A side record has room for both limits, so it needs no conversion.
 *   (C) Export. While the record exists, nobody uses the key's slot. So the holder of the lock can
 *       write the usage there, and then empty the head by a CAS from the state that it converted.
 *       If it dies first, the slot is ignored, and the next export replaces it.
 *
 * In (A), one process writes the index and then reads the slot, while another does the reverse.
 * They need sequential consistency, or each could miss the other.
 */
#include "engine/override.h"

#include "algorithm/registry.h"
#include "config/override.h"
#include "engine/decide.h"
#include "engine/migrate.h"
#include "engine/new_key.h"
#include "table/lookup.h"

/* A key that changes this often during its export is left for the next one. */
#define EXPORT_ATTEMPTS 256

/* A policy may have changed its algorithm since the override was set. */
static bool override_sets_limit(const struct policy *policy, const struct record_data *data)
{
    return !(data->flags & (RECORD_UNLIMITED | RECORD_WEIGHT)) &&
           !(algorithms[policy->algorithm]->takes & TAKES_RESERVE);
}

struct limit override_local_limit(const struct policy *policy, const struct record_data *data,
                                  uint64_t hosts)
{
    if (!override_sets_limit(policy, data))
        return policy->limit;

    struct limit limit = override_fitted(policy, data->limit);
    return data->flags & RECORD_CLUSTER ? limit_share(algorithms[policy->algorithm], &limit, hosts)
                                        : limit;
}

uint64_t override_cells(const struct policy *policy, uint64_t table_cells,
                        const struct record_data *data, uint64_t hosts)
{
    struct limit limit = override_local_limit(policy, data, hosts);

    return max_u64(cells_needed(algorithms[policy->algorithm], &limit), table_cells);
}

/* A record in the previous table was written for the policy's previous table. */
static const struct view *base_of(const struct view *view, const struct record_ref *ref)
{
    const struct view *local = view_local(view);

    return ref->table == &view->records->previous && local->previous ? local->previous : local;
}

static struct slot_ref claim_in(const struct record_ref *ref)
{
    return (struct slot_ref){ref->head.slot,
                             {ref->head.seen.tag, next_claim_id(&ref->table->index, 0)}};
}

/* Takes the place of decide.c for a view of a record. */
static struct check_result decide_in_record(const struct view *view, struct operation *op,
                                            ratemap_decision *out)
{
    const struct algorithm *algorithm = view->algorithm;

    for (unsigned failures = 0;; failures++) {
        struct slot_ref ref = table_slot_ref(&view->table, 0);
        struct pair next = head_with(ref.seen, HEAD_IDLE, 0);

        if (ref.seen.tag != view->head_tag)
            return UNFINISHED;
        if (head_kind(ref.seen) == HEAD_IDLE) {
            if (!needs_slot(view, op) || op->action == ACTION_PEEK)
                return decide_new_key(algorithm, view, NULL, op, out);

            uint64_t now = policy_clock_read(&view->policy_clock, op->timing);
            uint64_t id = next_claim_id(&view->table, op->fingerprint);
            policy_clock_raise_bound(&view->policy_clock, now);
            cas128(ref.slot, ref.seen,
                   head_with(ref.seen, view->head_is_reverted ? HEAD_REVERTED : HEAD_ACTIVE,
                             algorithm->initial_state(&view->params, now, id)));
            return UNFINISHED;
        }
        if (op->action == ACTION_RESET) {
            if (was_settled(algorithm, view, ref) && cas128(ref.slot, ref.seen, next))
                return (struct check_result){0};
            continue;
        }

        op->timing = with_fence(op->timing);
        struct check_result result = decide_existing(algorithm, view, ref, op, out);
        if (!(result.flags & RESULT_RETRY))
            return result;
        if (result.flags & RESULT_CAS_FAILED)
            back_off(failures);
    }
}

/* Returns false if the record's side record is out of bounds. */
static bool view_of_record(struct view *own, const struct view *view, const struct record_ref *ref,
                           const struct record_data *data, bool is_reverted)
{
    const struct view *base = base_of(view, ref);
    const struct record_table *table = ref->table;
    const struct algorithm *algorithm = base->algorithm;
    uint64_t next = record_number(ref) + 1;

    *own = *base;
    if (!is_reverted) {
        own->policy.limit = override_local_limit(&base->policy, data, table->stored.hosts);
        algorithm->prepare(&own->policy.limit, &own->params);
    }
    if (base->policy.calendar)
        own->params.window.calendar = base->params.window.calendar;
    if (data->cells < own->params.cells || next + bodies_for_cells(data->cells) > table->count ||
        data->cells > WORDS_PER_ENTRY * (PERMITS_MAX + 1))
        return false;
    if (algorithm->set_cells)
        algorithm->set_cells(&own->params, data->cells);

    own->params.salt = base->params.salt + next;
    own->table = (struct table){ref->head.slot, 0, (shared_word *)(table->bodies + next),
                                data->cells, table->header->claim_counters};
    own->previous = NULL;
    own->deciders = (struct deciders){.decide = decide_in_record};
    own->head_tag = ref->head.seen.tag;
    own->head_is_reverted = is_reverted;
    view_set_scale(own);
    return true;
}

/* Where a record's usage comes from. Its slot is NULL if there is none. */
struct origin {
    const struct view *view;
    struct slot_ref ref;
    struct view storage;
};

/* Returns false if something has changed. (A) */
static bool stop_charges(const struct view *local, uint64_t fingerprint, struct slot_ref *ref)
{
    struct probe probe;

    probe_read(&probe, &local->table, fingerprint);

    struct slot_ref claim = probe_find(&probe, fingerprint, SLOT_CLAIMED);
    if (claim.slot) {
        slot_clear(claim);
        return false;
    }

    *ref = probe_find(&probe, fingerprint, SLOT_OCCUPIED);
    if (!ref->slot)
        return true;

    struct pair old = ref->seen;
    if (!was_settled(local->algorithm, local, *ref))
        return false;
    ref->seen.tag = (old.tag & ~TAG_EPOCH) | tag_next_epoch(old.tag);
    return cas128(ref->slot, old, ref->seen);
}

/* Returns false if something has changed. */
static bool find_origin(const struct key_view *key, const struct view *view, uint64_t fingerprint,
                        struct origin *origin)
{
    struct record_ref source;
    struct record_data data;

    origin->view = view_local(view);
    if (key->data.source == 0)
        return stop_charges(origin->view, fingerprint, &origin->ref);

    if (!record_freeze_source(view->records, &key->ref, &key->data, &source) ||
        (source.head.slot && !record_read_fields(&source, &data)))
        return false;

    origin->ref = (struct slot_ref){NULL, {0, 0}};
    if (!source.head.slot || !view_of_record(&origin->storage, view, &source, &data,
                                             head_kind(source.head.seen) == HEAD_FROZEN_REVERTED))
        return true;
    origin->view = &origin->storage;
    origin->ref = source.head;
    return was_settled(origin->view->algorithm, origin->view, origin->ref);
}

static bool has_usage(const struct view *view, struct slot_ref ref, uint64_t now)
{
    return ref.slot && view->algorithm->is_live(&view->params, view_record(view, ref), now);
}

/* `own` is the record's view as it will be. */
static void import_usage(const struct key_view *key, const struct view *view,
                         const struct view *own, uint64_t fingerprint)
{
    struct slot_ref head = key->ref.head;
    struct pair next = head_with(head.seen, HEAD_IDLE, 0);
    struct origin origin;

    if (!find_origin(key, view, fingerprint, &origin))
        return;

    uint64_t now = policy_clock_latest(&view->policy_clock);
    if (has_usage(origin.view, origin.ref, now))
        next = head_with(head.seen, own->head_is_reverted ? HEAD_REVERTED : HEAD_ACTIVE,
                         migrated_state(own, claim_in(&key->ref), origin.view, origin.ref, now));
    policy_clock_raise_bound(&view->policy_clock, now);
    if (view_is_current(view))
        cas128(head.slot, head.seen, next);
}

static void copy_cells(const struct key_view *key, const struct view *view, const struct view *own,
                       uint64_t fingerprint)
{
    struct migration_source source = {&own->params, {0}, 0};
    struct origin origin;

    if (!find_origin(key, view, fingerprint, &origin))
        return;
    if (origin.ref.slot && origin.view->algorithm == own->algorithm)
        source = (struct migration_source){&origin.view->params,
                                           view_record(origin.view, origin.ref), 0};
    own->algorithm->copy(&own->params, key->ref.head.slot, key->ref.head.seen, own->table.cells,
                         source);
}

/* A bucket refills at the policy's rate from the time when its override ended. (B) */
static void revert(const struct key_view *key, const struct view *view, const struct view *own)
{
    struct slot_ref head = key->ref.head;
    uint64_t now = policy_clock_latest(&view->policy_clock);
    uint64_t at = own->algorithm->takes & TAKES_BURST ? min_u64(key->data.expires_ns, now) : now;
    struct pair next = head_with(head.seen, HEAD_IDLE, 0);
    struct view reverted;

    if (!was_settled(own->algorithm, own, head))
        return;
    if (has_usage(own, head, at) && view_of_record(&reverted, view, &key->ref, &key->data, true))
        next =
            head_with(head.seen, HEAD_REVERTED,
                      own->algorithm->set_cells ? head.seen.state
                                                : migrated_state(&reverted, head, own, head, at));
    policy_clock_raise_bound(&view->policy_clock, now);
    cas128(head.slot, head.seen, next);
}

struct view *key_view_own(struct key_view *key)
{
    if (key->view != &key->own)
        key->own = *key->view;
    key->view = &key->own;
    return &key->own;
}

/* Redis enforces the override itself, and the record holds only this host's fallback. */
static void use_for_cluster(struct key_view *key)
{
    struct view *own = key_view_own(key);
    bool shares_mailbox = own->quota.shares_mailbox;

    if (key->is_in_force && override_sets_limit(&own->policy, &key->data))
        own->policy.limit = override_fitted(&own->policy, key->data.limit);
    own->quota = quota_of(&own->policy, own->quota.hosts,
                          own->policy.calendar ? own->params.window.calendar : NULL);
    own->quota.shares_mailbox = shares_mailbox;
    own->quota.is_override = true;
    own->params = own->quota.params;
    own->local = &key->own_local;
    view_set_scale(own);
}

int key_view_find(struct key_view *key, const struct view *view, uint64_t fingerprint,
                  enum timing timing)
{
    struct view *own = view->local ? &key->own_local : &key->own;

    key->view = view;
    for (;;) {
        key->is_in_force = false;
        if (!view_find_record(view, fingerprint, RATEMAP_RECORD_OVERRIDE, &key->ref))
            return RESULT_RETRY;
        if (!key->ref.head.slot)
            return 0;
        if (!record_read_fields(&key->ref, &key->data))
            continue;

        struct pair head = key->ref.head.seen;
        enum head_kind kind = head_kind(head);
        key->is_in_force =
            policy_clock_read(&view->policy_clock, timing) < record_end_ns(&key->data, head);

        if (!view_of_record(own, view, &key->ref, &key->data,
                            kind != HEAD_ACTIVE && !key->is_in_force))
            return view_is_current(view) ? RATEMAP_ERR_DAMAGED : RESULT_RETRY;
        if (kind == HEAD_IMPORTING)
            import_usage(key, view, own, fingerprint);
        else if (kind != HEAD_IDLE && own->algorithm->is_copying &&
                 own->algorithm->is_copying(&own->params, head.state))
            copy_cells(key, view, own, fingerprint);
        else if (kind == HEAD_ACTIVE && !key->is_in_force)
            revert(key, view, own);
        else
            break;
        if (!view_is_current(view))
            return RESULT_RETRY;
    }

    if (view->local)
        use_for_cluster(key);
    key->view = &key->own;
    return 0;
}

void override_clear_slot(const struct view *view, uint64_t fingerprint)
{
    const struct view *local = view_local(view);
    struct slot_ref ref;

    while (!stop_charges(local, fingerprint, &ref) || (ref.slot && !slot_clear(ref)))
        continue;
}

/* Returns whether the key's slot has all of the record's usage. Another key's insertion may have
 * settled the slot without knowing its source, and a permit may be beyond the table's array. */
static bool write_slot(const struct view *local, const struct view *own, struct slot_ref head,
                       uint64_t fingerprint)
{
    const struct algorithm *algorithm = local->algorithm;
    uint64_t now = policy_clock_latest(&local->policy_clock);
    struct migration_source source = migration_source_at(local, own, head, now);
    struct slot_alloc alloc = {fingerprint, AS_LATEST, .evict_below = source.used};

    if (slot_alloc_claim(algorithm, local, &alloc) != ALLOC_OK)
        return false;

    struct pair stored =
        slot_with_state(alloc.ref, migrated_state(local, alloc.ref, own, head, now));
    policy_clock_raise_bound(&local->policy_clock, now);
    if (!cas128(alloc.ref.slot, alloc.ref.seen, stored))
        return false;
    if (!algorithm->copy)
        return true;
    algorithm->copy(&local->params, alloc.ref.slot, stored,
                    table_cells(&local->table, alloc.ref.slot), source);

    struct slot_ref ref = table_find(&local->table, fingerprint);
    return ref.slot && algorithm->is_consistent(&local->params, view_record(local, ref), now) &&
           algorithm->usage(&local->params, view_record(local, ref), now).used >= source.used;
}

bool override_export(const struct view *view, uint64_t fingerprint)
{
    const struct view *local = view_local(view);
    struct key_view key;

    for (int i = 0; i < EXPORT_ATTEMPTS; i++) {
        if (key_view_find(&key, view, fingerprint, AS_LATEST) != 0 || !key.ref.head.slot)
            return false;

        const struct view *own = view_local(key.view);
        override_clear_slot(view, fingerprint);

        struct slot_ref head = {key.ref.head.slot, pair_load(key.ref.head.slot)};
        bool is_idle = head_kind(head.seen) == HEAD_IDLE;
        if (head.seen.tag != own->head_tag || (!is_idle && !was_settled(own->algorithm, own, head)))
            continue;

        bool is_written = is_idle ||
                          !has_usage(own, head, policy_clock_latest(&view->policy_clock)) ||
                          write_slot(local, own, head, fingerprint);
        if (is_written &&
            cas128(head.slot, head.seen, head_with(head.seen, HEAD_EMPTY, 0))) /* (C) */
            return true;
        if (pair_is_unchanged(head.slot, head.seen))
            break;
    }
    override_clear_slot(view, fingerprint);
    return false;
}
