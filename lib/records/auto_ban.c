/* Automatic bans take their bodies in turn. After the first round, a new ban takes the body whose
 * ban ends first, among the next one and a sample of the others.
 *
 *   (A) A body belongs to whoever replaced its head last. That CAS also ends the old ban, so a
 *       writer that dies leaves only a ban that is not linked, and whose body is reused in time.
 *   (B) A writer that is stopped for so long that its body is reused can damage the next ban's
 *       name and step, but not its head. A checksum reveals that.
 *
 * table.h has the protocol for linking, and its memory order.
 */
#include "records/auto_ban.h"

#define SAMPLED_BANS 32

/* An ended ban that Redis does not know about yet must still be sent, so it ranks as current. */
static uint64_t rank_of(const struct record_ref *ref, uint64_t now)
{
    struct record_data data;

    if (head_kind(ref->head.seen) != HEAD_ACTIVE)
        return head_kind(ref->head.seen) == HEAD_EMPTY ? 0 : UINT64_MAX;
    if (ref->head.seen.state == 0 && record_read_fields(ref, &data) && record_is_unsynced(&data))
        return now + 1;
    return ref->head.seen.state;
}

static struct record_ref choose_body(const struct record_table *table, uint64_t now)
{
    uint64_t turn = shared_increment(&table->header->next_auto_ban);
    uint64_t count = table->stored.max_auto_bans, first = first_auto_ban(table);
    struct record_ref best = record_at(table, first + turn % count);
    uint64_t lowest = rank_of(&best, now);

    for (uint64_t i = 1; i < min_u64(SAMPLED_BANS, count) && lowest > 0; i++) {
        uint64_t index = count <= SAMPLED_BANS
                             ? (turn + i) % count
                             : multiply_high(fibonacci_hash(turn * SAMPLED_BANS + i), count);
        struct record_ref other = record_at(table, first + index);
        uint64_t rank = rank_of(&other, now);

        if (rank < lowest) {
            best = other;
            lowest = rank;
        }
    }
    return best;
}

/* Returns false if the head has changed. */
static bool take_body(struct record_ref *ref, struct pair head, uint64_t now)
{
    struct pair old = ref->head.seen;

    ref->head.seen = head_reused(old, fingerprint_of(head.tag), head_kind(head), head.state);
    if (!cas128(ref->head.slot, old, ref->head.seen)) /* (A) */
        return false;
    if (head_kind(old) == HEAD_EMPTY || fingerprint_of(old.tag) == fingerprint_of(head.tag))
        return true;

    struct record_ref evicted = record_find_in(ref->table, fingerprint_of(old.tag));
    if (evicted.link.slot && !evicted.head.slot && record_unlink(ref->table, evicted.link) &&
        old.state > now)
        shared_increment(&ref->table->header->evicted_bans);
    return true;
}

enum link_result auto_ban_put(const struct record_table *table, struct pair head,
                              const struct record_data *data, const struct record_ref *old,
                              uint64_t now)
{
    struct record_ref ref = choose_body(table, now);

    if (!take_body(&ref, head, now))
        return LINK_RACED;
    record_write(&ref, data); /* (B) */

    enum link_result result = record_link(&ref, old->link);
    if (result != LINK_DONE)
        record_free_head(ref.head);
    else if (old->head.slot && record_is_automatic(old))
        record_free_head(old->head);
    if (result == LINK_DONE && record_is_unsynced(data))
        shared_increment(&table->header->changes);
    return result;
}
