#include "records/table.h"

#include <string.h>

#include "table/insert.h"

#define KEY_WORD     (offsetof(struct record_data, key) / sizeof(uint64_t))
#define PAYLOAD_WORD (offsetof(struct record_data, limit) / sizeof(uint64_t))

struct record_table record_table_at(void *memory, const struct stored_records *stored)
{
    struct record_layout layout = record_layout_for(stored);
    struct records_header *header = memory;
    char *start = memory;

    return (struct record_table){
        .header = header,
        .filter = {(void *)(start + layout.filter), layout.filter_words},
        .index = table_at(start + layout.index, layout.index_groups, 0, header->claim_counters),
        .heads = (void *)(start + layout.heads),
        .bodies = (void *)(start + layout.bodies),
        .count = layout.count,
        .ranges = (void *)(start + layout.ranges),
        .range_bits = layout.range_bits,
        .stored = *stored,
    };
}

struct filter records_filter(const struct records *records)
{
    static shared_word full = UINT64_MAX;

    return records->previous.header ? (struct filter){&full, 1} : records->current.filter;
}

uint64_t policy_salt(const char *name)
{
    return fingerprint_of(hash_checksum(name, strlen(name))) | UINT64_C(1) << 63;
}

static uint64_t link_to(const struct record_ref *ref)
{
    return (ref->head.seen.tag & TAG_EPOCH) << LINK_EPOCH_SHIFT | (record_number(ref) + 1);
}

FLATTEN struct record_ref record_find_in(const struct record_table *table, uint64_t fingerprint)
{
    return record_lookup(table, fingerprint);
}

static void read_words(const struct record_ref *ref, struct record_data *data, size_t first,
                       size_t end)
{
    const shared_word *words = ref->table->bodies[record_number(ref)].words;

    for (size_t i = first; i < end; i++) {
        uint64_t word = shared_load(&words[i]);
        memcpy((char *)data + i * sizeof word, &word, sizeof word);
    }
}

bool record_read_fields(const struct record_ref *ref, struct record_data *data)
{
    read_words(ref, data, 0, KEY_WORD);
    read_words(ref, data, PAYLOAD_WORD, RECORD_BODY_WORDS);
    return shared_load(&ref->head.slot->tag) == ref->head.seen.tag; /* (B) */
}

static uint32_t checksum_of(const struct record_ref *ref, struct record_data data)
{
    data.version = data.ban.checksum = 0;
    return (uint32_t)((hash_checksum(&data, sizeof data) ^ ref->head.seen.tag) >> 32);
}

/* A body that is damaged reads as one of no type. See auto_ban.c (B). */
bool record_read(const struct record_ref *ref, struct record_data *data)
{
    read_words(ref, data, KEY_WORD, PAYLOAD_WORD);
    if (!record_read_fields(ref, data))
        return false;
    if (data->key_length > RECORD_KEY_BYTES ||
        (data->type >= RATEMAP_RECORD_BAN &&
         data->key_length + data->ban.reason_length > RECORD_TEXT_BYTES) ||
        (record_is_automatic(ref) && data->ban.checksum != checksum_of(ref, *data)))
        *data = (struct record_data){0};
    return true;
}

void record_write(const struct record_ref *ref, const struct record_data *data)
{
    shared_word *words = ref->table->bodies[record_number(ref)].words;
    union {
        struct record_data data;
        uint64_t words[RECORD_BODY_WORDS];
    } copy = {*data};

    if (record_is_automatic(ref))
        copy.data.ban.checksum = checksum_of(ref, *data);
    for (size_t i = 0; i < RECORD_BODY_WORDS; i++)
        shared_store_relaxed(&words[i], copy.words[i]);
}

bool record_freeze_source(const struct records *records, const struct record_ref *ref,
                          const struct record_data *data, struct record_ref *source)
{
    const struct record_table *table =
        data->source & SOURCE_IN_PREVIOUS ? &records->previous : ref->table;
    uint64_t number = (data->source & ~SOURCE_IN_PREVIOUS) - 1;

    *source = (struct record_ref){.table = table};
    if (number >= table->count)
        return true;

    /* While `ref` is unchanged, its source has not been freed. */
    struct slot_ref head = record_at(table, number).head;
    if (!pair_is_unchanged(head.slot, head.seen) ||
        !pair_is_unchanged(ref->head.slot, ref->head.seen))
        return false;
    if (head.slot == ref->head.slot || head_kind(head.seen) == HEAD_EMPTY ||
        fingerprint_of(head.seen.tag) != fingerprint_of(ref->head.seen.tag))
        return true;

    enum head_kind kind = head_kind(head.seen);
    enum head_kind last = kind == HEAD_ACTIVE     ? HEAD_FROZEN
                          : kind == HEAD_REVERTED ? HEAD_FROZEN_REVERTED
                                                  : HEAD_EMPTY;
    if (!head_is_frozen(head.seen)) {
        cas128(head.slot, head.seen, head_with(head.seen, last, head.seen.state));
        return false;
    }
    source->head = head;
    return true;
}

/* (C) */
static void finish_move(const struct records *records, const struct record_ref *ref)
{
    struct record_data data;
    struct record_ref source;

    if (record_read_fields(ref, &data) && record_freeze_source(records, ref, &data, &source))
        cas128(ref->head.slot, ref->head.seen,
               head_with(ref->head.seen, HEAD_ACTIVE, source.head.seen.state));
}

static NEVER_INLINE bool find_again(const struct records *records, uint64_t fingerprint,
                                    struct record_ref *ref)
{
    if (!ref->head.slot && records->previous.header) { /* (D) */
        *ref = record_find_in(&records->previous, fingerprint);
        if (ref->head.slot && !head_is_frozen(ref->head.seen))
            return true;
        *ref = record_find_in(&records->current, fingerprint);
    }
    while (ref->head.slot && head_kind(ref->head.seen) == HEAD_MOVING) {
        finish_move(records, ref);
        *ref = record_find_in(&records->current, fingerprint);
    }
    if (ref->head.slot && !head_is_frozen(ref->head.seen))
        return true;

    /* A frozen record that stays linked in a current table is corrupt. */
    bool is_replaced = ref->head.slot && !pair_is_unchanged(ref->link.slot, ref->link.seen);
    ref->head.slot = NULL;
    return !is_replaced && records_are_current(records); /* (E) */
}

FLATTEN bool records_find(const struct records *records, uint64_t fingerprint,
                          struct record_ref *ref)
{
    *ref = record_lookup(&records->current, fingerprint);
    return likely(head_kind(ref->head.seen) == HEAD_ACTIVE) ||
           find_again(records, fingerprint, ref);
}

enum link_result record_link(struct record_ref *ref, struct slot_ref old)
{
    const struct record_table *table = ref->table;
    uint64_t fingerprint = fingerprint_of(ref->head.seen.tag);
    bool is_new = old.seen.state == 0;

    if (!old.slot) {
        old = table_find_or_insert(&table->index, fingerprint);
        if (!old.slot || old.seen.state != 0)
            return old.slot ? LINK_RACED : LINK_NO_ROOM;
    }
    if (is_new)
        filter_update(table->filter, fingerprint, true); /* filter.h (A) */

    ref->link = (struct slot_ref){old.slot, {old.seen.tag, link_to(ref)}};
    if (cas128(old.slot, old.seen, ref->link.seen)) /* (A) */
        return LINK_DONE;
    if (is_new)
        filter_update(table->filter, fingerprint, false);
    return LINK_RACED;
}

bool record_unlink(const struct record_table *table, struct slot_ref link)
{
    if (!slot_clear(link))
        return false;
    if (tag_kind(link.seen.tag) == SLOT_OCCUPIED && link.seen.state != 0)
        filter_update(table->filter, fingerprint_of(link.seen.tag), false);
    return true;
}

void record_free_head(struct slot_ref head)
{
    for (struct pair seen = head.seen; ((seen.tag ^ head.seen.tag) & ~TAG_KIND) == 0;
         seen = pair_load(head.slot)) {
        if (cas128(head.slot, seen, head_with(seen, HEAD_EMPTY, 0)))
            return;
    }
}

/* Hosts compare versions, so this is the wall clock. Two hosts whose clocks are behind must not
 * both choose the next number. */
uint64_t version_after(uint64_t old)
{
    uint64_t now_us = clock_wall() / NS_PER_US, old_us = old >> 1;

    return (now_us > old_us ? now_us : old_us + 1 + now_us % 1024) << 1;
}

void record_touch(const struct record_ref *ref)
{
    shared_word *version = RECORD_WORD(ref, version);

    for (uint64_t old = shared_load(version);
         shared_load(&ref->head.slot->tag) >> 3 == ref->head.seen.tag >> 3 &&
         !shared_cas(version, old, version_after(old));)
        old = shared_load(version);
    shared_increment(&ref->table->header->changes);
}

bool record_next(const struct record_table *table, uint64_t *at, struct record_ref *ref,
                 struct record_data *data)
{
    while (*at < table_slot_count(&table->index)) {
        const struct shared_pair *slot = &table->index.slots[*at];
        uint64_t tag = shared_load(&slot->tag);

        *ref = tag_kind(tag) == SLOT_OCCUPIED ? record_find_in(table, fingerprint_of(tag))
                                              : (struct record_ref){0};
        bool has_record = ref->head.slot && ref->link.slot == slot;
        if (has_record && !record_read(ref, data))
            continue;
        ++*at;
        if (has_record)
            return true;
    }
    return false;
}
