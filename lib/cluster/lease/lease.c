#include "cluster/lease/lease.h"

static bool is_denial_cached(const struct quota *quota, struct lease_snapshot seen, uint64_t cost)
{
    return quota->credit.left_milli == 0 && lease_is_known(quota, seen) &&
           seen.now < shared_load(&seen.record->deny_until_ns) &&
           (int64_t)cost > lease_available(seen) + lease_balance(shared_load(&seen.record->spare));
}

enum spend_result lease_spend(const struct quota *quota, struct lease_snapshot seen, uint64_t cost,
                              uint64_t credit, uint64_t *state)
{
    if (lease_debit(seen, cost, state))
        return SPEND_OK;
    if (is_denial_cached(quota, seen, cost))
        return SPEND_DENIED;

    int64_t shortfall = (int64_t)cost - lease_available(seen);
    return shortfall <= (int64_t)credit && !(seen.state & LEASE_BARRED) ? SPEND_ON_CREDIT
                                                                        : SPEND_UNKNOWN;
}

uint64_t lease_wait(const struct quota *quota, struct lease_snapshot seen, uint64_t cost)
{
    const struct params *params = &quota->params;
    struct global_estimate global = lease_global_estimate(quota->algorithm, quota, seen);
    uint64_t units = min_u64(cost_units(params, cost), params->capacity);
    uint64_t pause = subtract_or_zero(shared_load(&seen.record->deny_until_ns), seen.now);

    if (units == 0 || quota->algorithm->step(params, global.record, global.now, units).admitted)
        return pause;
    return max_u64(pause, quota->algorithm->wait(params, global.record, global.now, units));
}

static uint64_t checksum_of(struct slot_ref ref, struct key_digest name)
{
    return fibonacci_hash(fibonacci_hash(name.words[0]) ^ name.words[1]) ^
           ~fingerprint_of(ref.seen.tag);
}

/* Each CAS expects a value that was read while the slot still held this key, so a caller that was
 * descheduled cannot overwrite the digest of the slot's next key. */
void lease_write_digest(const struct table *table, struct slot_ref ref, struct key_digest name)
{
    struct lease_record *record = lease_record_of(table, ref.slot);
    const uint64_t words[] = {name.words[0], name.words[1], checksum_of(ref, name)};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t old = shared_load(&record->name[i]);
        if (shared_load(&ref.slot->tag) == ref.seen.tag)
            shared_cas(&record->name[i], old, words[i]);
    }
}

bool lease_read_digest(const struct table *table, struct slot_ref ref, struct key_digest *name)
{
    const struct lease_record *record = lease_record_of(table, ref.slot);

    name->words[0] = shared_load(&record->name[0]);
    name->words[1] = shared_load(&record->name[1]);
    return shared_load(&record->name[2]) == checksum_of(ref, *name);
}
