/* A set-associative table with eight tallies in each set. An unlisted key replaces the lightest
 * tally of its set with probability 1 / (weight + 1). So a flood of one-off keys keeps replacing
 * one tally, a persistent key is soon listed, and a count never includes another key's denials.
 *
 *   (A) A tally's owner and count change together, by one CAS.
 *   (B) A name is valid only if its checksum matches both its words and the tally's owner. So its
 *       writers may race or die, in any memory order. The owner's next denial repairs it.
 */
#include "counters/denied_keys.h"

#include <stdlib.h>
#include <string.h>

#define SET_TALLIES 8

#define HALF_LIFE_SECONDS 60

/* Release 1.0 keeps a rate in the low bits of the tag, and tolerates zeros there. */
#define OWNER_MASK (~UINT64_C(0xffff))

struct tally {
    uint64_t owner; /* the high bits of a fingerprint */
    uint64_t last_second;
    uint64_t denials; /* 0 if the tally is empty */
};

static struct tally tally_unpack(struct pair pair)
{
    return (struct tally){pair.tag & OWNER_MASK, pair.state >> 32, pair.state & UINT32_MAX};
}

static struct pair tally_pack(struct tally tally)
{
    return (struct pair){tally.owner, tally.last_second << 32 | min_u64(tally.denials, UINT32_MAX)};
}

/* The weight decays, so that an idle key is eventually replaced. */
static uint64_t tally_weight(struct tally tally, uint64_t second)
{
    uint64_t halvings = subtract_or_zero(second, tally.last_second) / HALF_LIFE_SECONDS;
    return tally.denials >> min_u64(halvings, 63);
}

struct name {
    uint64_t length;
    uint64_t words[DENIED_NAME_WORDS];
};

static uint64_t name_checksum(const struct name *name, uint64_t owner)
{
    return hash_checksum(name, sizeof *name) ^ owner;
}

static void store_if_different(shared_word *word, uint64_t value)
{
    if (shared_load(word) != value)
        shared_store_relaxed(word, value);
}

static void name_write(struct denied_name *stored, const struct name *name, uint64_t checksum)
{
    for (size_t i = 0; i < DENIED_NAME_WORDS; i++)
        store_if_different(&stored->words[i], name->words[i]);
    store_if_different(&stored->length, name->length);
    store_if_different(&stored->checksum, checksum);
}

static bool name_read(const struct denied_name *stored, uint64_t owner, struct name *name)
{
    for (size_t i = 0; i < DENIED_NAME_WORDS; i++)
        name->words[i] = shared_load(&stored->words[i]);
    name->length = shared_load(&stored->length);
    return name->length >= 1 && name->length <= RATEMAP_KEY_MAX &&
           shared_load(&stored->checksum) == name_checksum(name, owner); /* (B) */
}

static bool one_in(uint64_t count, uint64_t seed)
{
    uint64_t mixed = fibonacci_hash(seed);
    return multiply_high(fibonacci_hash(mixed ^ mixed >> 32), count) == 0;
}

/* Returns the key's own tally, or else the lightest in its set. */
static struct slot_ref find_tally(struct denied_keys *list, uint64_t owner, uint64_t second)
{
    struct shared_pair *set =
        list->counts + multiply_high(owner, RATEMAP_DENIED_KEYS_MAX / SET_TALLIES) * SET_TALLIES;
    struct slot_ref lightest = {set, {0, 0}};
    uint64_t least = UINT64_MAX;

    for (struct shared_pair *slot = set; slot < set + SET_TALLIES; slot++) {
        struct slot_ref ref = {slot, pair_load(slot)};
        struct tally tally = tally_unpack(ref.seen);
        if (tally.owner == owner)
            return ref;

        uint64_t rank = tally_weight(tally, second) + (tally.denials > 0);
        if (rank < least) {
            lightest = ref;
            least = rank;
        }
    }
    return lightest;
}

/* A key's first sample counts once, so that one denial is never shown as 256. */
void denied_keys_add(struct policy_block *block, struct denial denial, bool is_sample)
{
    struct denied_keys *list = &block->denied;
    uint64_t owner = denial.fingerprint & OWNER_MASK;
    uint64_t second = min_u64(denial.now / NS_PER_SECOND, UINT32_MAX);
    uint64_t seed = counters_checks_so_far(block) + denial.fingerprint;
    struct slot_ref ref;
    struct tally tally;

    do {
        ref = find_tally(list, owner, second);
        tally = tally_unpack(ref.seen);
        if (tally.owner == owner)
            tally = (struct tally){owner, max_u64(tally.last_second, second),
                                   tally.denials + (is_sample ? DENIAL_SAMPLING : 1)};
        else if (one_in(tally_weight(tally, second) + 1, seed))
            tally = (struct tally){owner, second, 1};
        else
            return;
    } while (!cas128(ref.slot, ref.seen, tally_pack(tally))); /* (A) */

    struct name name = {.length = denial.key_len};
    memcpy(name.words, denial.key, min_u64(denial.key_len, sizeof name.words));
    name_write(&list->names[ref.slot - list->counts], &name, name_checksum(&name, owner));
}

struct ranked {
    struct tally tally;
    struct name name;
    uint64_t weight;
};

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *left = a, *right = b;

    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return (left->tally.last_second < right->tally.last_second) -
           (left->tally.last_second > right->tally.last_second);
}

size_t denied_keys_read(const struct denied_keys *list,
                        ratemap_denied_key keys[RATEMAP_DENIED_KEYS_MAX])
{
    struct ranked found[RATEMAP_DENIED_KEYS_MAX];
    uint64_t latest_second = 0;
    size_t count = 0;

    for (size_t i = 0; i < RATEMAP_DENIED_KEYS_MAX; i++) {
        struct ranked *next = &found[count];
        next->tally = tally_unpack(pair_load(&list->counts[i]));
        if (next->tally.denials > 0 && name_read(&list->names[i], next->tally.owner, &next->name)) {
            latest_second = max_u64(latest_second, next->tally.last_second);
            count++;
        }
    }
    for (size_t i = 0; i < count; i++)
        found[i].weight = tally_weight(found[i].tally, latest_second);
    qsort(found, count, sizeof *found, compare_ranked);

    for (size_t i = 0; i < count; i++) {
        keys[i].denials = found[i].tally.denials;
        keys[i].last_ns = (int64_t)(found[i].tally.last_second * NS_PER_SECOND);
        keys[i].key_len = found[i].name.length;
        memcpy(keys[i].key, found[i].name.words, sizeof keys[i].key);
    }
    return count;
}

void denied_keys_erase(struct denied_keys *list)
{
    for (size_t i = 0; i < RATEMAP_DENIED_KEYS_MAX; i++) {
        cas128(&list->counts[i], pair_load(&list->counts[i]), (struct pair){0, 0});
        name_write(&list->names[i], &(struct name){0}, 0);
    }
}
