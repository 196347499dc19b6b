/* Baselines: the cost of work that involves no limiter. */
#define XXH_INLINE_ALL
#include <stdatomic.h>
#include <xxhash.h>

#include "runner/timer.h"
#include "subjects/built_in.h"

/* The floor: one clock read and one CAS, the least that a limiter on the system clock must do. */
static size_t read_clock_and_cas(const struct key *keys, size_t count)
{
    static _Atomic int64_t word; /* each process has its own */
    size_t swapped = 0;

    (void)keys;
    for (size_t i = 0; i < count; i++) {
        int64_t now_ns = monotonic_ns(), seen = atomic_load(&word);
        swapped += atomic_compare_exchange_strong(&word, &seen, now_ns);
    }
    return swapped;
}

/* CPU-bound work that shares nothing. It shows whether two CPUs are hyperthreads of one core. */
static size_t hash_many_ways(const struct key *keys, size_t count)
{
    static volatile uint64_t sink;

    for (size_t i = 0; i < count; i++) {
        for (uint64_t seed = 0; seed < 16; seed++)
            sink = XXH3_64bits_withSeed(&keys[i], KEY_BYTES, seed);
    }
    (void)sink;
    return count;
}

/* Its percentiles are the timer's own cost. */
static size_t do_nothing(const struct key *keys, size_t count)
{
    (void)keys;
    return count;
}

static const struct usage usages[] = {
    {"verdict", .check = read_clock_and_cas},
    {"hashing", .check = hash_many_ways},
    {"nothing", .check = do_nothing},
    {0},
};

const struct subject floor_subject = {"floor", .usages = usages};
