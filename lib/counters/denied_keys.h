/* The list of the keys that a policy denies most, in fixed space. */
#pragma once

#include "region/format.h"

struct denial {
    uint64_t fingerprint;
    const void *key;
    size_t key_len;
    uint64_t now;
    uint64_t ordinal; /* any number that differs from one denial to the next */
};

void denied_keys_record(struct denied_keys *list, const struct denial *denial);

/* Returns the number of keys, with the most denied first. */
size_t denied_keys_read(const struct denied_keys *list,
                        ratemap_denied_key keys[RATEMAP_DENIED_KEYS_MAX]);

void denied_keys_erase(struct denied_keys *list);
