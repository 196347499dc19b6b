/* The length of a fixed array, and arrays that grow by doubling. */
#pragma once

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
