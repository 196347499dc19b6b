#include "cluster/lease/lease.h"

#include "table/insert.h"

static bool is_refused(const struct quota *quota, struct sighting seen, uint64_t cost)
{
    return lease_is_known(quota, seen) && seen.now < shared_load(&seen.record->look_again_ns) &&
           (int64_t)cost > lease_at_hand(seen) + lease_balance(shared_load(&seen.record->spare));
}

enum draw lease_draw(const struct quota *quota, struct sighting seen, uint64_t cost,
                     uint64_t credit, uint64_t *state)
{
    int64_t left = lease_at_hand(seen) - (int64_t)cost;

    *state = lease_with_balance(seen.state, left);
    if (left >= 0)
        return DRAW_SPENT;
    if (is_refused(quota, seen, cost))
        return DRAW_REFUSED;
    return -left <= (int64_t)credit && !(seen.state & LEASE_BARRED) ? DRAW_ON_CREDIT : DRAW_UNKNOWN;
}

uint64_t lease_wait(const struct quota *quota, struct sighting seen, uint64_t cost)
{
    const struct params *params = &quota->params;
    struct mirror mirror = lease_mirror(quota->algorithm, quota, seen);
    uint64_t units = min_u64(cost_units(params, cost), params->capacity);
    uint64_t pause = subtract_or_zero(shared_load(&seen.record->look_again_ns), seen.now);

    if (units == 0 || quota->algorithm->step(params, mirror.record, mirror.now, units).admitted)
        return pause;
    return max_u64(pause, quota->algorithm->wait(params, mirror.record, mirror.now, units));
}

/* No key is ever evicted, and a claim is never robbed: the syncer clears away those that are left.
 */
struct place lease_place(const struct table *table, uint64_t fingerprint)
{
    for (;;) {
        struct survey survey;

        survey_take(&survey, table, fingerprint);
        for (int i = 0; i < CANDIDATES; i++)
            survey.live[i] = tag_kind(survey.places[i].seen.tag) == SLOT_HELD;

        const struct place *held = survey_find(&survey, fingerprint, SLOT_HELD);
        const struct place *twin = survey_find(&survey, fingerprint, SLOT_CLAIMED);
        const struct place *chosen = twin ? twin : survey_choose_free(&survey);
        if (held || !chosen)
            return held ? *held : (struct place){NULL, {0, 0}};

        struct place claim = *chosen;
        if ((twin || table_claim(table, fingerprint, &claim)) &&
            table_secure(table, fingerprint, claim))
            pair_swap(claim.slot, claim.seen, place_holding(claim, 0));
    }
}

static uint64_t seal_of(struct place place, struct key_name name)
{
    return scatter(scatter(name.words[0]) ^ name.words[1]) ^ ~fingerprint_of(place.seen.tag);
}

/* Each word is swapped from what it was while the slot was still this key's, so a caller that was
 * stopped does not write over the next key's name. */
void lease_write_name(const struct table *table, struct place place, struct key_name name)
{
    struct lease_record *record = lease_record_of(table, place.slot);
    const uint64_t words[] = {name.words[0], name.words[1], seal_of(place, name)};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t old = shared_load(&record->name[i]);
        if (shared_load(&place.slot->tag) == place.seen.tag)
            shared_swap(&record->name[i], old, words[i]);
    }
}

bool lease_read_name(const struct table *table, struct place place, struct key_name *name)
{
    const struct lease_record *record = lease_record_of(table, place.slot);

    name->words[0] = shared_load(&record->name[0]);
    name->words[1] = shared_load(&record->name[1]);
    return shared_load(&record->name[2]) == seal_of(place, *name);
}
