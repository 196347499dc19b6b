#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

static inline int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static inline void sort_times(int64_t *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
}

/* Returns the smallest time that at least `per_mille` thousandths of the times do not exceed. */
static inline int64_t percentile(const int64_t *sorted, size_t count, size_t per_mille)
{
    return sorted[(count * per_mille + 999) / 1000 - 1];
}
