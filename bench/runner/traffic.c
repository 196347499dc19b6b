#include "runner/traffic.h"

#include <math.h>
#include <stdlib.h>

#include "runner/support.h"

struct key key_numbered(uint64_t number)
{
    struct key key = {"id:"};

    for (int i = KEY_BYTES - 1; key.bytes[i] != ':'; i--, number /= 10)
        key.bytes[i] = (char)('0' + number % 10);
    return key;
}

uint64_t number_of_key(const struct key *key)
{
    uint64_t number = 0;

    for (size_t i = sizeof "id:" - 1; i < KEY_BYTES; i++)
        number = number * 10 + (uint64_t)(key->bytes[i] - '0');
    return number;
}

/* The high bits of Knuth's 64-bit congruential generator. */
double random_fraction(uint64_t *random)
{
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(*random >> 11) * 0x1p-53;
}

/* A log-uniform draw gives rank k the weight ln(1 + 1/k), and rejection corrects that to 1/k. */
uint64_t random_zipf(uint64_t *random, uint64_t count)
{
    for (;;) {
        double rank = floor(pow((double)count + 1, random_fraction(random)));
        if (rank <= (double)count && random_fraction(random) * rank * log1p(1 / rank) < M_LN2)
            return (uint64_t)rank - 1;
    }
}

static uint64_t draw_index(struct source *source, enum order order)
{
    uint64_t keys = source->job->keys;

    if (order == ORDER_UNIFORM)
        return (uint64_t)(random_fraction(&source->random) * (double)keys);
    return order == ORDER_ZIPF ? random_zipf(&source->random, keys) : source->drawn % keys;
}

/* Processes that share keys start at different offsets, or they would contend on each key. */
static uint64_t number_for(const struct source *source, uint64_t index)
{
    const struct job *job = source->job;

    if (job->own_keys)
        return source->process * job->keys + index;
    return (index + source->process * job->keys / job->processes) % job->keys;
}

/* Counts each key's uses in an interval. Colliding keys share a count, which at worst ends an
 * interval early. A count for every key would evict the subject's table from the caches. */
#define USE_COUNTS 65536

struct use_count {
    uint32_t interval;
    uint32_t uses;
};

static bool interval_takes(const struct traffic *traffic, struct use_count *count, uint64_t repeats)
{
    if (count->interval != traffic->intervals)
        *count = (struct use_count){(uint32_t)traffic->intervals, 0};
    return traffic->interval_lengths[traffic->intervals - 1] < BOUNDED_INTERVAL_MAX &&
           count->uses++ < repeats;
}

struct traffic traffic_draw(struct source *source, enum order order, size_t count)
{
    const struct job *job = source->job;
    struct use_count *counts = allocate(USE_COUNTS, sizeof *counts);
    struct traffic traffic = {
        .keys = allocate(count, sizeof *traffic.keys),
        .interval_lengths = allocate(job->repeats ? count : 1, sizeof *traffic.interval_lengths),
        .intervals = 1,
    };

    for (size_t i = 0; i < count; i++, source->drawn++) {
        bool is_new = order == ORDER_NEW;
        uint64_t index = is_new ? job->keys + source->drawn : draw_index(source, order);

        while (job->repeats && !interval_takes(&traffic, &counts[index % USE_COUNTS], job->repeats))
            traffic.intervals++;
        traffic.interval_lengths[traffic.intervals - 1]++;
        traffic.keys[i] = key_numbered(is_new ? index : number_for(source, index));
    }
    free(counts);
    return traffic;
}

void traffic_free(struct traffic traffic)
{
    free(traffic.keys);
    free(traffic.interval_lengths);
}
