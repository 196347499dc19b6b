/* Allocation that exits when memory runs out, since a replay has no state to save. */
#pragma once

#include <stddef.h>

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);

__attribute__((returns_nonnull)) void *array_grow(void *items, size_t *capacity, size_t wanted,
                                                  size_t size);

/* Returns the array, grown if necessary to hold `wanted` items. */
static inline void *array_reserve(void *items, size_t *capacity, size_t wanted, size_t size)
{
    return items && wanted <= *capacity ? items : array_grow(items, capacity, wanted, size);
}
