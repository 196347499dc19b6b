/* What a server makes of the library's errors. */
#pragma once

#include <ratemap.h>
#include <stdatomic.h>

/* These are answered with 400. Any other is a failure of the limiter. */
static inline bool is_clients_fault(int code)
{
    return code == RATEMAP_ERR_KEY || code == RATEMAP_ERR_COST;
}

/* The errors that have been logged, a bit for each. Nothing else is ordered by it. */
typedef _Atomic uint64_t error_set;

/* True for one caller with each code. A repeat only reads, so failing threads share the line. */
static inline bool error_is_news(error_set *logged, int code)
{
    uint64_t bit = UINT64_C(1) << (-code & 63);

    return !(atomic_load(logged) & bit) && !(atomic_fetch_or(logged, bit) & bit);
}
