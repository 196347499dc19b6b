/* A replay has nothing to save when memory runs out, so these say so and exit. */
#pragma once

#include <stddef.h>

/* Zeroed. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

__attribute__((returns_nonnull)) void *enlarge(void *items, size_t *capacity, size_t wanted,
                                               size_t size);

/* The array, with room for `wanted` items. */
static inline void *with_room(void *items, size_t *capacity, size_t wanted, size_t size)
{
    return items && wanted <= *capacity ? items : enlarge(items, capacity, wanted, size);
}
