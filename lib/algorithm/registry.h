/* The list of algorithms; the first is the default. Their numbers are stored in regions and in
 * Redis (cluster/script/record.lua), so add a new one at the end. */
#pragma once

#include "algorithm/anchored_window.h"
#include "algorithm/bucket.h"
#include "algorithm/concurrency.h"
#include "algorithm/fixed_window.h"
#include "algorithm/moving_average.h"
#include "algorithm/plain_counter.h"
#include "algorithm/sliding_counter.h"
#include "algorithm/sliding_log.h"

#define FOR_EACH_ALGORITHM(ROW)                                                                    \
    ROW(token_bucket, 0)                                                                           \
    ROW(leaky_bucket, 1)                                                                           \
    ROW(fixed_window, 2)                                                                           \
    ROW(anchored_window, 3)                                                                        \
    ROW(sliding_log, 4)                                                                            \
    ROW(sliding_counter, 5)                                                                        \
    ROW(concurrency, 6)                                                                            \
    ROW(fair_rate, 7)                                                                              \
    ROW(fair_pool, 8)                                                                              \
    ROW(plain_counter, 9)

#define ALGORITHM_NUMBER(name, number) ALGORITHM_##name = (number),
enum { FOR_EACH_ALGORITHM(ALGORITHM_NUMBER) ALGORITHM_COUNT };

extern const struct algorithm *const algorithms[ALGORITHM_COUNT];
