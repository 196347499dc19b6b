/* A set-associative table. A key's entries are all in one set, and it takes at most half of them.
 * So one key cannot push out the others, however often it is denied.
 *
 *   (A) An entry's key, reason, last time and count change together, by one CAS.
 *   (B) The details are valid only if the checksum matches them and the entry's tag. So their
 *       writers may race or die, in any memory order. The key's next denial repairs them.
 */
#include "counters/denial_log.h"

#include <string.h>

#define SET_ENTRIES 8

/* After a longer pause, a denial starts a new entry. */
#define MERGE_SECONDS 300

/* A tag has a slot's layout, with the reason as its kind. The state is the second << 32, plus the
 * count. */
#define SECOND_SHIFT 32

union details {
    struct denial_details fields;
    uint64_t words[COUNT_OF((struct denial_entry){0}.words)];
};

static_assert(sizeof(struct denial_details) == sizeof((struct denial_entry){0}.words),
              "the details do not fill an entry");

static bool read_details(const struct denial_entry *entry, uint64_t tag, union details *details)
{
    for (size_t i = 0; i < COUNT_OF(details->words); i++)
        details->words[i] = shared_load(&entry->words[i]);
    return shared_load(&entry->checksum) == (hash_checksum(details, sizeof *details) ^ tag) &&
           details->fields.key_length <= LOGGED_KEY_BYTES; /* (B) */
}

static void write_details(struct denial_entry *entry, uint64_t tag, union details details)
{
    for (size_t i = 0; i < COUNT_OF(details.words); i++)
        shared_store_relaxed(&entry->words[i], details.words[i]);
    shared_store_relaxed(&entry->checksum, hash_checksum(&details, sizeof details) ^ tag);
}

struct choice {
    struct denial_entry *entry;
    struct pair seen;
    bool merges;
};

/* An empty entry has a state of 0, so it is the oldest. */
static void keep_older(struct choice *oldest, struct choice other)
{
    if (!oldest->entry || other.seen.state < oldest->seen.state)
        *oldest = other;
}

static struct choice choose_entry(struct denial_log log, const struct logged_denial *denial)
{
    uint64_t second = denial->last_ns / NS_PER_SECOND, size = min_u64(log.entries, SET_ENTRIES);
    struct denial_entry *set =
        log.area->entries + multiply_high(denial->fingerprint, log.entries / size) * size;
    struct choice oldest = {0}, oldest_own = {0};
    size_t own_count = 0;

    for (struct denial_entry *entry = set; entry < set + size; entry++) {
        struct choice each = {entry, pair_load(&entry->tally), false};

        keep_older(&oldest, each);
        if (fingerprint_of(each.seen.tag) != denial->fingerprint || each.seen.state == 0)
            continue;
        each.merges = (each.seen.tag & TAG_KIND) == denial->reason &&
                      second < (each.seen.state >> SECOND_SHIFT) + MERGE_SECONDS;
        if (each.merges)
            return each;
        keep_older(&oldest_own, each);
        own_count++;
    }
    return own_count >= SET_ENTRIES / 2 ? oldest_own : oldest;
}

void denial_log_add(struct denial_log log, const struct logged_denial *denial, bool is_exact)
{
    uint64_t second = min_u64(denial->last_ns / NS_PER_SECOND, UINT32_MAX);
    struct choice choice;
    struct pair next;

    do {
        choice = choose_entry(log, denial);

        struct pair old = choice.seen;
        uint64_t count = choice.merges ? (old.state & UINT32_MAX) + denial->count
                         : is_exact    ? denial->count
                                       : 1;
        next.tag = choice.merges ? old.tag
                                 : denial->fingerprint | tag_next_epoch(old.tag) | denial->reason;
        next.state = max_u64(second, choice.merges ? old.state >> SECOND_SHIFT : 0)
                         << SECOND_SHIFT |
                     min_u64(count, UINT32_MAX);
    } while (!cas128(&choice.entry->tally, choice.seen, next)); /* (A) */

    if (!choice.merges || !read_details(choice.entry, next.tag, &(union details){0}))
        write_details(choice.entry, next.tag, (union details){denial->details});
}

bool denial_log_read(struct denial_log log, uint64_t index, struct logged_denial *denial)
{
    const struct denial_entry *entry = &log.area->entries[index];
    struct pair tally = pair_load(&entry->tally);
    union details details;

    if (tally.state == 0 || !read_details(entry, tally.tag, &details) ||
        shared_load(&entry->tally.tag) != tally.tag)
        return false;

    *denial = (struct logged_denial){
        fingerprint_of(tally.tag), (ratemap_reason)(tally.tag & TAG_KIND),
        max_u64((tally.state >> SECOND_SHIFT) * NS_PER_SECOND, details.fields.first_ns),
        tally.state & UINT32_MAX, details.fields};
    return true;
}

void denial_log_erase(struct denial_log log, uint32_t policy)
{
    struct logged_denial denial;

    for (uint64_t i = 0; i < log.entries; i++) {
        struct denial_entry *entry = &log.area->entries[i];

        if (denial_log_read(log, i, &denial) && denial.details.policy == policy &&
            cas128(&entry->tally, pair_load(&entry->tally), (struct pair){0, 0}))
            write_details(entry, 0, (union details){0});
    }
}
