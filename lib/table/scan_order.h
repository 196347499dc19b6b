/* Iterates over a table's slots in a scattered order. Any `count` consecutive steps visit each slot
 * once. */
#pragma once

#include "table/table.h"

struct walk {
    uint64_t index;
    uint64_t stride;
    uint64_t count;
};

static inline struct walk walk_from(const struct table *table, uint64_t step)
{
    uint64_t count = table_slot_count(table), stride = multiply_high(fibonacci_hash(1), count);

    while (greatest_common_divisor(stride, count) != 1)
        stride++;
    return (struct walk){step * stride % count, stride, count};
}

static inline uint64_t walk_next(struct walk *walk)
{
    uint64_t index = walk->index;

    walk->index += walk->stride;
    if (walk->index >= walk->count)
        walk->index -= walk->count;
    return index;
}
