#include "fair_share/key_names.h"

enum { NAME_WORDS = COUNT_OF((struct key_name){0}.words) };

/* Prefers the key's own cell, then an empty one, and then the older. */
static uint64_t preference(const struct fair_share_area *area, uint64_t writer, unsigned choice)
{
    uint64_t seen = shared_load(&area->name_writers[name_cell(writer, choice)]);

    if (fingerprint_of(seen) == fingerprint_of(writer))
        return UINT64_MAX;
    return seen == 0 ? UINT64_MAX - 1 : (uint8_t)(writer - seen);
}

static void store(struct key_name *name, const uint64_t words[NAME_WORDS], uint64_t length)
{
    for (size_t i = 0; i < NAME_WORDS; i++)
        shared_store_relaxed(&name->words[i], words[i]);
    shared_store_relaxed(&name->length, length);
}

void key_name_write(const struct view *view, const struct call *call, uint64_t writer)
{
    struct fair_share_area *area = view->fair.area;
    uint64_t cell = name_cell(writer, preference(area, writer, 1) > preference(area, writer, 0));
    uint64_t words[NAME_WORDS] = {0};

    shared_store_relaxed(&area->name_writers[cell], writer);
    if (call->key_len <= sizeof words &&
        !view_has_credential(view, (struct span){call->key, call->key_len}))
        store(&area->names[cell], memcpy(words, call->key, call->key_len), call->key_len);
}

size_t key_name_read(const struct view *view, const uint8_t *secret, uint64_t fingerprint,
                     unsigned char name[RATEMAP_DENIED_KEY_BYTES])
{
    for (unsigned choice = 0; choice < 2; choice++) {
        const struct key_name *stored = &view->fair.area->names[name_cell(fingerprint, choice)];
        uint64_t words[NAME_WORDS], length = shared_load(&stored->length);

        for (size_t i = 0; i < NAME_WORDS; i++)
            words[i] = shared_load(&stored->words[i]);
        memcpy(name, words, sizeof words);
        if (length - 1 < sizeof words && key_fingerprint(secret, name, length) == fingerprint &&
            !view_has_credential(view, (struct span){(const char *)name, length}))
            return length;
    }
    memset(name, 0, RATEMAP_DENIED_KEY_BYTES);
    return digest_format(fingerprint, (char *)name).length;
}

void key_names_erase(struct fair_share_area *area)
{
    for (size_t i = 0; i < KEY_NAMES; i++)
        store(&area->names[i], (uint64_t[NAME_WORDS]){0}, 0);
}
