#include "cluster/overshoot.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runner/percentile.h"
#include "runner/support.h"

/* One key's admissions. */
struct admissions {
    int64_t first_ns; /* when its first check began, admitted or not */
    int64_t window;
    double current;
    double previous;
};

/* Records an admission, and returns the key's usage after it. */
typedef double usage_after(struct admissions *, const struct attempt *, struct limit);

static double bucket_usage(struct admissions *admissions, const struct attempt *attempt,
                           struct limit limit)
{
    double fills = (double)(attempt->end_ns - admissions->first_ns) / (double)limit.window_ns;
    return ++admissions->current - fills * limit.most;
}

static double window_usage(struct admissions *admissions, const struct attempt *attempt,
                           struct limit limit)
{
    int64_t window = attempt->end_ns / limit.window_ns;

    if (window != admissions->window) {
        admissions->previous = window == admissions->window + 1 ? admissions->current : 0;
        admissions->current = 0;
        admissions->window = window;
    }
    admissions->current += attempt->begin_ns / limit.window_ns == window;
    return admissions->current;
}

static double sliding_usage(struct admissions *admissions, const struct attempt *attempt,
                            struct limit limit)
{
    double current = window_usage(admissions, attempt, limit);
    double elapsed = (double)(attempt->end_ns % limit.window_ns) / (double)limit.window_ns;

    return floor(admissions->previous * (1 - elapsed)) + current;
}

static usage_after *usage_for(const char *algorithm)
{
    if (strcmp(algorithm, "token-bucket") == 0)
        return bucket_usage;
    if (strcmp(algorithm, "fixed-window") == 0)
        return window_usage;
    if (strcmp(algorithm, "sliding-counter") == 0)
        return sliding_usage;
    errx(EXIT_USAGE, "overshoot is not defined for %s", algorithm);
}

static int compare_ends(const void *a, const void *b)
{
    const struct attempt *left = a, *right = b;
    return compare_times(&left->end_ns, &right->end_ns);
}

static struct attempt *in_order_of_ending(const struct schedule *schedule)
{
    struct attempt *attempts = allocate(schedule->count, sizeof *attempts);

    memcpy(attempts, schedule->attempts, schedule->count * sizeof *attempts);
    qsort(attempts, schedule->count, sizeof *attempts, compare_ends);
    return attempts;
}

static struct admissions *admissions_for_keys(const struct schedule *schedule, uint64_t keys)
{
    struct admissions *by_key = allocate(keys, sizeof *by_key);

    for (size_t i = 0; i < schedule->count; i++) {
        const struct attempt *attempt = &schedule->attempts[i];
        struct admissions *admissions = &by_key[attempt->key];
        if (admissions->first_ns == 0 || attempt->begin_ns < admissions->first_ns)
            admissions->first_ns = attempt->begin_ns;
    }
    return by_key;
}

int64_t overshoot_of(const struct schedule *schedule, uint64_t keys, struct limit limit)
{
    usage_after *usage = usage_for(limit.algorithm);
    struct attempt *attempts = in_order_of_ending(schedule);
    struct admissions *by_key = admissions_for_keys(schedule, keys);
    double peak = 0;

    for (size_t i = 0; i < schedule->count; i++) {
        if (attempts[i].admitted)
            peak = fmax(peak, usage(&by_key[attempts[i].key], &attempts[i], limit));
    }
    free(by_key);
    free(attempts);
    return (int64_t)ceil(peak - limit.most);
}
