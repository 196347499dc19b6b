/* A permit's number selects its one cell. The number is known before the permit is acquired, and a
 * nonce gives another number if the cell is taken.
 *
 *   (A) A cell is claimed before the CAS that acquires its permit, and freed after the one that
 *       releases it. So an owner that dies at any point leaves a cell for each of its permits.
 *   (B) If a cell's permit exists, the cell's owner acquired it. Callers that race from one state
 *       compute the same numbers, but only one gets each cell, and a caller without a cell uses no
 *       nonce. A claim is a CAS from a value that was read while the slot was unchanged, so it
 *       cannot follow another's acquisition.
 *   (C) A free cell keeps its last number, and is not claimed for it again. So a slow scan cannot
 *       release a later caller's permit for a dead owner that never got it.
 *
 * (B) needs the loads of the cell and the slot to stay in order. The fingerprint and the policy are
 * stored before the acquiring CAS, which releases them. If they are wrong, the permit is not found.
 */
#include "engine/owner_table.h"

#define EXPIRY_BITS (64 - OWNER_BITS)

static uint64_t claim_pack(uint64_t owner, uint64_t expiry_ns)
{
    return owner << EXPIRY_BITS | min_u64(expiry_ns, INT64_MAX) / NS_PER_SECOND;
}

static uint64_t claim_owner(uint64_t state)
{
    return state >> EXPIRY_BITS;
}

/* It is a second late, because the permit's own expiry may come from a slightly later time. */
static bool claim_has_expired(uint64_t state, uint64_t now)
{
    return low_bits(state, EXPIRY_BITS) + 1 < now / NS_PER_SECOND;
}

static struct owner_cell *cell_for(const struct owner_table *table, uint64_t permit)
{
    return &table->area->cells[multiply_high(permit, table->cells)];
}

void owner_cell_free(struct slot_ref claim)
{
    if (claim.slot)
        cas128(claim.slot, claim.seen, (struct pair){claim.seen.tag, 0}); /* (C) */
}

static bool try_claim(struct ownership *ownership, const struct acquisition *acquisition,
                      uint64_t permit)
{
    struct owner_cell *cell = cell_for(ownership->table, permit);
    struct pair old = pair_load(&cell->claim);
    struct pair claim = {
        permit, claim_pack(ownership->owner, acquisition->now + acquisition->params->window_ns)};
    bool is_free = claim_owner(old.state) == 0 || claim_has_expired(old.state, acquisition->now);

    if (!is_free || old.tag == permit ||                                    /* (C) */
        !pair_is_unchanged(acquisition->ref.slot, acquisition->ref.seen) || /* (B) */
        !cas128(&cell->claim, old, claim))
        return false;
    ownership->claim = (struct slot_ref){&cell->claim, claim};
    shared_store_relaxed(&cell->fingerprint, acquisition->fingerprint);
    shared_store_relaxed(&cell->policy, ownership->policy);
    return true;
}

uint64_t ownership_claim(struct ownership *ownership, struct acquisition acquisition)
{
    uint64_t index = permit_state_unpack(acquisition.params, acquisition.next.state).index;
    struct pair entry = pair_load(permit_array_at(acquisition.next.cells, index));

    owner_cell_free(ownership->claim);
    ownership->claim.slot = NULL;
    if (unlikely(!owner_table_is_used(ownership->table)))
        shared_cas(&ownership->table->area->next_scan_ns, 0, 1);

    for (uint64_t nonce = 1; nonce < NONCES; nonce++) {
        uint64_t state = permit_state_with_nonce(acquisition.next.state, nonce);
        uint64_t id = entry_after_write(acquisition.params, state, entry, 0).id;

        if (try_claim(ownership, &acquisition, permit_number(id, index)))
            return state;
    }
    return acquisition.next.state;
}

void owner_table_update(const struct owner_table *table, uint64_t permit, uint64_t owner,
                        uint64_t expiry_ns)
{
    struct shared_pair *cell = &cell_for(table, permit)->claim;
    struct pair seen = pair_load(cell);

    if (seen.tag != permit || seen.state == 0)
        return;
    cas128(
        cell, seen,
        (struct pair){permit, claim_owner(seen.state) == owner ? claim_pack(owner, expiry_ns) : 0});
}

bool owner_table_next(const struct owner_table *table, uint64_t *at, uint64_t now,
                      struct owned_permit *permit)
{
    while (*at < table->cells) {
        struct owner_cell *cell = &table->area->cells[(*at)++];
        if (likely(shared_load(&cell->claim.state) == 0))
            continue;

        struct pair seen = pair_load(&cell->claim);
        *permit = (struct owned_permit){
            {&cell->claim, seen}, claim_owner(seen.state), claim_has_expired(seen.state, now)};
        if (permit->owner != 0 && pair_is_unchanged(&cell->claim, seen))
            return true;
    }
    return false;
}

bool owner_scan_start(const struct owner_table *table, uint64_t now)
{
    uint64_t seen = table->area ? shared_load(&table->area->next_scan_ns) : 0;

    return owner_scan_is_due(table, now) &&
           shared_cas(&table->area->next_scan_ns, seen, now + OWNER_SCAN_INTERVAL_NS);
}
