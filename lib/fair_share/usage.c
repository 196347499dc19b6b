#include "fair_share/usage.h"

#include "engine/count_keys.h"
#include "engine/override.h"
#include "fair_share/pool.h"

static void add_key(struct fair_usage *usage, struct key_usage key)
{
    size_t at = usage->count;

    if (key.in_use <= 0)
        return;
    usage->in_use += key.in_use;
    usage->keys++;
    usage->count += usage->count < RATEMAP_HEAVIEST_KEYS_MAX;
    for (; at > 0 && usage->heaviest[at - 1].in_use < key.in_use; at--) {
        if (at < RATEMAP_HEAVIEST_KEYS_MAX)
            usage->heaviest[at] = usage->heaviest[at - 1];
    }
    if (at < RATEMAP_HEAVIEST_KEYS_MAX)
        usage->heaviest[at] = key;
}

/* Each key is summed at its first permit. */
static void read_pool(const struct view *view, struct fair_usage *usage)
{
    bool is_summed[POOL_ENTRIES] = {false};
    struct pool_permit first, other;
    struct pool pool;

    pool_init(&pool, view);
    pool_load(&pool, view);
    pool.now = view_scan_time(view);
    for (uint64_t at = 0; pool_next(&pool, &at, &first);) {
        uint64_t held = first.entry.amount;

        if (is_summed[first.index])
            continue;
        for (uint64_t later = at; pool_next(&pool, &later, &other);) {
            is_summed[other.index] |= other.fingerprint == first.fingerprint;
            held += other.fingerprint == first.fingerprint ? other.entry.amount : 0;
        }
        add_key(usage, (struct key_usage){first.fingerprint, (double)held});
    }
}

static double rate_of(const struct view *view, uint64_t state, uint64_t now)
{
    const struct params *params = &view->params;
    double tokens = (double)average_used(params, state, now) / (double)params->units_per_token;

    return tokens * (double)view->policy.limit.period_ns / average_span_ns(params);
}

static void add_slot(const struct view *view, const struct slot_ref *key, uint64_t now, void *usage)
{
    uint64_t fingerprint = fingerprint_of(key->seen.tag);
    double rate = rate_of(view, key->seen.state, now);

    if (rate > 0 && !view_has_override(view, fingerprint))
        add_key(usage, (struct key_usage){fingerprint, rate});
}

static void add_overrides(const struct view *view, struct fair_usage *usage)
{
    const struct record_table *table = &view->records->current;
    struct record_data data;
    struct record_ref ref;
    struct key_view key;

    for (uint64_t at = 0; table->header && record_next(table, &at, &ref, &data);) {
        uint64_t fingerprint = record_fingerprint(fingerprint_of(ref.head.seen.tag), view->salt,
                                                  RATEMAP_RECORD_OVERRIDE);

        if (data.type == RATEMAP_RECORD_OVERRIDE && data.policy == policy_id(view->salt) &&
            key_view_find(&key, view, fingerprint, AS_LATEST) == 0 && key.ref.head.slot &&
            head_kind(key.ref.head.seen) != HEAD_IDLE)
            add_key(usage, (struct key_usage){fingerprint, rate_of(view, key.ref.head.seen.state,
                                                                   view_scan_time(view))});
    }
}

bool fair_usage_read(const struct view *view, struct fair_usage *usage)
{
    *usage = (struct fair_usage){0};
    if (view->algorithm->takes & TAKES_HOLD) {
        read_pool(view, usage);
    } else if (visit_keys(view, add_slot, usage)) {
        add_overrides(view, usage);
    }
    return view_is_current(view);
}
