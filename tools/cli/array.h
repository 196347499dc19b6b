/* The length of a fixed array, arrays that grow by doubling, and a comparison for qsort. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Returns the array, grown if necessary to hold `wanted` items. If memory runs out, it returns NULL
 * and the array stays as it was. */
static inline void *array_try_reserve(void *items, size_t *capacity, size_t wanted, size_t size)
{
    if (items && wanted <= *capacity)
        return items;
    items = reallocarray(items, 2 * wanted + 16, size);
    if (items)
        *capacity = 2 * wanted + 16;
    return items;
}

static inline int compare_uint64(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}
