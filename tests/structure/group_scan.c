/* Compares the vector scans of a group with plain loops. It needs no Criterion, so that it also
 * runs on arm64. */
#include "table/lookup.h"
#include "table/probe.h"

#include "support/random.h"
#include "support/require.h"

static void compare(const struct table *table, uint64_t fingerprint, enum slot_kind kind)
{
    slot_set of_key = 0, of_kind = 0;
    struct probe probe;

    probe_read(&probe, table, fingerprint);
    for (unsigned i = 0; i < CANDIDATES; i++) {
        struct slot_ref ref = probe_slot(&probe, i);

        REQUIRE(pair_is_unchanged(ref.slot, ref.seen));
        of_key |= (slot_set)(fingerprint_of(ref.seen.tag) == fingerprint) << i;
        of_kind |= (slot_set)(tag_kind(ref.seen.tag) == kind) << i;
    }
    REQUIRE(probe_slots_of_key(&probe, fingerprint) == of_key);
    REQUIRE(probe_slots_of_kind(&probe, kind) == of_kind);
    REQUIRE(table_find(table, fingerprint).slot ==
            probe_find(&probe, fingerprint, SLOT_OCCUPIED).slot);
    REQUIRE(count_by_group(of_kind) == (unsigned)(__builtin_popcount(of_kind >> GROUP_SLOTS) << 8 |
                                                  __builtin_popcount(of_kind & WHOLE_GROUP)));
}

int main(void)
{
    static struct shared_pair slots[CANDIDATES];
    struct table table = table_at(slots, 2, 0, NULL);
    uint64_t seed = 0;

    for (int round = 0; round < 20000; round++) {
        uint64_t fingerprint = fingerprint_of(random_below(&seed, UINT64_MAX));

        /* A third of the tags are the key's, and the rest differ in one bit. So do the states. */
        for (size_t i = 0; i < 2 * COUNT_OF(slots); i++) {
            uint64_t flipped =
                random_below(&seed, 3) ? UINT64_C(256) << random_below(&seed, 56) : 0;

            shared_store(i % 2 ? &slots[i / 2].state : &slots[i / 2].tag,
                         (fingerprint ^ flipped) | random_below(&seed, 256));
        }
        compare(&table, fingerprint, (enum slot_kind)random_below(&seed, SLOT_MOVED + 1));
    }
    return EXIT_SUCCESS;
}
