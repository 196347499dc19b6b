/* The names of a fair share's recent keys, which let a listing show who uses the capacity.
 *
 * A key may use either of two cells. A cell is rewritten at most once in a tick, so a flood of keys
 * costs little, and the keys that ask most often are the ones that stay.
 *
 * A name is valid only if it hashes to the key's fingerprint, and no decision depends on it. So its
 * writers may race or die, in any memory order.
 */
#pragma once

#include "engine/view.h"

/* About a quarter of a second. */
#define NAME_TICK_BITS 28

static inline uint64_t name_cell(uint64_t fingerprint, unsigned choice)
{
    return (fingerprint >> (8 + 16 * choice)) % KEY_NAMES;
}

/* `writer` is the key's fingerprint, with the tick in its low byte. */
void key_name_write(const struct view *view, const struct call *call, uint64_t writer);

static ALWAYS_INLINE void key_name_note(const struct view *view, const struct call *call,
                                        uint64_t now)
{
    const shared_word *writers = view->fair.area->name_writers;
    uint8_t tick = (uint8_t)(now >> NAME_TICK_BITS);
    uint64_t writer = call->fingerprint | tick;
    uint64_t first = shared_load(&writers[name_cell(writer, 0)]);
    uint64_t second = shared_load(&writers[name_cell(writer, 1)]);

    if (unlikely(((uint8_t)first != tick || (uint8_t)second != tick || !first || !second) &&
                 first != writer && second != writer && view->policy.record_keys))
        key_name_write(view, call, writer);
}

/* Writes the key's name, or else its digest, and returns the length. */
size_t key_name_read(const struct view *view, const uint8_t *secret, uint64_t fingerprint,
                     unsigned char name[RATEMAP_DENIED_KEY_BYTES]);

void key_names_erase(struct fair_share_area *area);
