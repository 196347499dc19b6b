/* The record table: finding, reading, linking and unlinking a record. region/record_format.h has
 * the layout. The index is an ordinary hash table whose states are record numbers.
 *
 *   (A) A record is in force while the index points to it and its head has the same fingerprint and
 *       epoch. It is complete before one CAS on the index links it or replaces its predecessor. A
 *       writer that dies leaves at most a record that nothing points to.
 *   (B) A body is reused only after its head's tag has changed. So a copy is valid if the tag was
 *       the same before and after it.
 *   (C) A record's state moves at most once. Its successor is linked first. Then anyone freezes the
 *       old head, which fails every later CAS on it, and fills the new head by a CAS.
 *   (D) During a migration a record is in the previous table until its successor is linked, so a
 *       lookup tries the current table, the previous one, and the current one again.
 *   (E) A table that has become a punched hole misleads nobody, because a lookup that finds nothing
 *       then reads the generation.
 *
 * These need only that stores are visible before the CAS that follows them, and that loads stay in
 * order. Release and acquire are enough for that.
 */
#pragma once

#include "records/filter.h"
#include "region/record_format.h"
#include "table/lookup.h"

#define NO_END ((uint64_t)INT64_MAX)

struct record_table {
    struct records_header *header; /* NULL if there is no table */
    struct filter filter;
    struct table index;
    struct shared_pair *heads;
    struct record_body *bodies;
    uint64_t count;
    shared_word *ranges;
    unsigned range_bits;
    struct stored_records stored;
};

struct record_table record_table_at(void *memory, const struct stored_records *stored);

/* The number of the first automatic ban. One record more than `max_records` is for replacing. */
static inline uint64_t first_auto_ban(const struct record_table *table)
{
    return table->stored.max_records + 1;
}

/* One generation's tables. */
struct records {
    struct record_table current, previous;
    const shared_word *live_generation;
    uint64_t generation;
};

static inline bool records_are_current(const struct records *records)
{
    return shared_load(records->live_generation) == records->generation;
}

/* The filter for checks. During a migration it lets every key through. */
struct filter records_filter(const struct records *records);

/* Records belong to a policy's name, so that they stay valid in a snapshot. A key's fingerprint is
 * mixed with the salt, and a body holds the id. */
uint64_t policy_salt(const char *name);

static inline uint32_t policy_id(uint64_t salt)
{
    return (uint32_t)(salt >> 32);
}

/* Applying it again gives the key's fingerprint back. Networks have a salt of 0. */
static ALWAYS_INLINE uint64_t record_fingerprint(uint64_t key, uint64_t salt, unsigned type)
{
    return key ^ salt ^ (uint64_t)type << 8;
}

struct record_ref {
    const struct record_table *table;
    struct slot_ref link; /* in the index; it may be set even if there is no record */
    struct slot_ref head; /* its slot is NULL if there is no record */
};

static inline enum head_kind head_kind(struct pair head)
{
    return (enum head_kind)(head.tag & TAG_KIND);
}

static inline bool head_is_frozen(struct pair head)
{
    return head_kind(head) == HEAD_FROZEN || head_kind(head) == HEAD_FROZEN_REVERTED;
}

static inline struct pair head_with(struct pair head, enum head_kind kind, uint64_t state)
{
    return (struct pair){(head.tag & ~TAG_KIND) | kind, state};
}

/* The head of a body's next record. */
static inline struct pair head_reused(struct pair old, uint64_t fingerprint, enum head_kind kind,
                                      uint64_t state)
{
    return (struct pair){fingerprint | tag_next_epoch(old.tag) | kind, state};
}

static inline struct record_ref record_at(const struct record_table *table, uint64_t number)
{
    return (struct record_ref){table,
                               .head = {&table->heads[number], pair_load(&table->heads[number])}};
}

static inline uint64_t record_number(const struct record_ref *ref)
{
    return (uint64_t)(ref->head.slot - ref->table->heads);
}

static inline bool record_is_automatic(const struct record_ref *ref)
{
    return record_number(ref) >= first_auto_ban(ref->table);
}

/* One of a body's words that change in place. */
#define RECORD_WORD(ref, field)                                                                    \
    (&(ref)->table->bodies[record_number(ref)].words[offsetof(struct record_data, field) /         \
                                                     sizeof(uint64_t)])

/* A link holds the head's epoch, and the record's number plus 1. */
#define LINK_EPOCH_SHIFT 32

/* Looks in one table, and returns the head in whatever state it is. */
static ALWAYS_INLINE struct record_ref record_lookup(const struct record_table *table,
                                                     uint64_t fingerprint)
{
    for (;;) {
        struct slot_ref link = table_find(&table->index, fingerprint);
        uint64_t number = low_bits(link.seen.state, LINK_EPOCH_SHIFT) - 1;

        if (link.slot && number < table->count) {
            struct slot_ref head = record_at(table, number).head;

            if (likely((head.seen.tag & ~TAG_KIND) ==
                           (fingerprint | link.seen.state >> LINK_EPOCH_SHIFT) &&
                       head_kind(head.seen) != HEAD_EMPTY)) { /* (A) */
                if (likely(shared_load(&head.slot->tag) == head.seen.tag))
                    return (struct record_ref){table, link, head};
                continue;
            }
        }
        /* The head may have been freed because the record has just been replaced. */
        if (!link.slot || pair_is_unchanged(link.slot, link.seen))
            return (struct record_ref){table, .link = link};
    }
}

/* The same, not inline. */
struct record_ref record_find_in(const struct record_table *table, uint64_t fingerprint);

/* A shortcut for records_find. Finding nothing proves nothing. */
static ALWAYS_INLINE struct record_ref record_find_active(const struct record_table *table,
                                                          uint64_t fingerprint)
{
    struct record_ref ref = record_lookup(table, fingerprint);

    if (unlikely(head_kind(ref.head.seen) != HEAD_ACTIVE))
        ref.head.slot = NULL;
    return ref;
}

/* Finds a record that is neither moving nor frozen, or none. Returns false if the caller must start
 * again with the current generation. */
bool records_find(const struct records *records, uint64_t fingerprint, struct record_ref *ref);

/* These return false if the head's tag has changed. The second also reads the key and the reason.
 */
bool record_read_fields(const struct record_ref *ref, struct record_data *data);
bool record_read(const struct record_ref *ref, struct record_data *data);

void record_write(const struct record_ref *ref, const struct record_data *data);

/* Freezes the record that `ref` takes its state from, and returns its last head. `source` gets no
 * head if there is no state. Returns false if `ref` or the source has changed. (C) */
bool record_freeze_source(const struct records *records, const struct record_ref *ref,
                          const struct record_data *data, struct record_ref *source);

enum link_result { LINK_DONE, LINK_RACED, LINK_NO_ROOM };

/* Makes the index point to `ref`. `old` is what record_find_in has returned for its table. */
enum link_result record_link(struct record_ref *ref, struct slot_ref old);

/* Clears a slot of the index. Returns false if it has changed. */
bool record_unlink(const struct record_table *table, struct slot_ref link);

/* Empties a head whose tag is still as seen. */
void record_free_head(struct slot_ref head);

/* A version later than `old`, which Redis does not have yet. */
uint64_t version_after(uint64_t old);

/* Marks a record that has changed in place, so that the syncer sends it. */
void record_touch(const struct record_ref *ref);

/* Whether other hosts get the record. They need the key itself to compute its fingerprint. A weight
 * stays on its host. */
static inline bool record_is_shared(const struct record_data *data)
{
    return (data->flags & (RECORD_CLUSTER | RECORD_WEIGHT)) == RECORD_CLUSTER &&
           data->key_length > 0;
}

static inline bool record_is_unsynced(const struct record_data *data)
{
    return record_is_shared(data) && !(data->version & 1);
}

/* When the record stops being in force. */
static inline uint64_t record_end_ns(const struct record_data *data, struct pair head)
{
    if (data->type == RATEMAP_RECORD_OVERRIDE && head_kind(head) == HEAD_REVERTED)
        return 0;
    return min_u64(data->type >= RATEMAP_RECORD_BAN ? head.state : data->expires_ns, NO_END);
}

/* Advances `at`, which starts at 0, to the table's next record. Returns false at the end. Records
 * that change meanwhile are found once, or not at all if they are added or removed. */
bool record_next(const struct record_table *table, uint64_t *at, struct record_ref *ref,
                 struct record_data *data);
