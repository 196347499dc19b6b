/* A client that is denied nothing is charged everything, so what it has used at each moment does
 * not depend on a window's N, and the most that it ever used is the N that it needs. A bucket's N
 * is also its rate, and is searched for. Amounts are in thousandths.
 */
#include "replay/required_limit.h"

#include <math.h>
#include <stdlib.h>

#include "number.h"
#include "replay/alloc.h"

#define MILLI        1000
#define BUCKET_N_MAX UINT64_C(1000000000000)

__extension__ typedef unsigned __int128 wide;

struct charge {
    uint64_t time_ns;
    uint64_t cost;
};

/* One client's charges, in order of time. */
struct history {
    const struct charge *start, *end;
    uint64_t period_ns;
};

static wide larger(wide a, wide b)
{
    return a > b ? a : b;
}

static uint64_t whole_units(wide amount, wide unit)
{
    wide units = (amount + unit - 1) / unit;
    return units < NO_LIMIT ? (uint64_t)units : NO_LIMIT;
}

static wide peak_of_windows(struct history history, bool follows_clock)
{
    wide used = 0, peak = 0;
    uint64_t end_ns = 0;

    for (const struct charge *charge = history.start; charge < history.end; charge++) {
        if (charge->time_ns >= end_ns || used == 0) {
            end_ns = charge->time_ns + history.period_ns -
                     (follows_clock ? charge->time_ns % history.period_ns : 0);
            used = 0;
        }
        used += charge->cost;
        peak = larger(peak, used);
    }
    return peak;
}

static wide peak_of_clock_windows(struct history history)
{
    return peak_of_windows(history, true);
}

static wide peak_of_own_windows(struct history history)
{
    return peak_of_windows(history, false);
}

static wide peak_of_log(struct history history)
{
    const struct charge *oldest = history.start;
    wide used = 0, peak = 0;

    for (const struct charge *charge = history.start; charge < history.end; charge++) {
        for (; oldest->time_ns + history.period_ns <= charge->time_ns; oldest++)
            used -= oldest->cost;
        used += charge->cost;
        peak = larger(peak, used);
    }
    return peak;
}

static wide peak_of_counter(struct history history)
{
    wide previous = 0, current = 0, peak = 0;
    uint64_t period_ns = history.period_ns, end_ns = 0;

    for (const struct charge *charge = history.start; charge < history.end; charge++) {
        if (charge->time_ns >= end_ns) {
            previous = charge->time_ns < end_ns + period_ns ? current : 0;
            current = 0;
            end_ns = charge->time_ns - charge->time_ns % period_ns + period_ns;
        }
        current += charge->cost;
        if (charge->cost > 0 && previous + current > peak)
            peak = larger(peak, previous * (end_ns - charge->time_ns) / period_ns / MILLI * MILLI +
                                    current);
    }
    return peak;
}

/* The deepest debt, in millionths times the period, at `rate_micro` millionths in each period. */
static wide peak_of_bucket(struct history history, uint64_t rate_micro)
{
    wide debt = 0, peak = 0, scale = (wide)history.period_ns * MILLI;
    uint64_t then_ns = 0;

    for (const struct charge *charge = history.start; charge < history.end; charge++) {
        wide refill = (wide)rate_micro * (charge->time_ns - then_ns);
        debt = (debt > refill ? debt - refill : 0) + charge->cost * scale;
        peak = larger(peak, debt);
        then_ns = charge->time_ns;
        if (peak >> 126)
            break; /* beyond any bucket, and about to overflow */
    }
    return peak;
}

const char *demand_room_name(const struct tried_policy *policy)
{
    if (policy_is(policy, "leaky-bucket"))
        return "queue";
    return policy_is(policy, "token-bucket") ? "burst" : NULL;
}

static uint64_t thousandths(double amount)
{
    return (uint64_t)llround(amount * MILLI);
}

bool demand_room_follows(const struct tried_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;
    double room = policy_is(policy, "leaky-bucket") ? info->queue : info->burst;

    return demand_room_name(policy) && fabs(room - fmax(info->count, 1)) < 1.0 / MILLI;
}

/* What is asked of every client of one policy. */
struct gauge {
    wide (*peak_of_window)(struct history); /* NULL for a bucket */
    uint64_t rate_micro;
    uint64_t room;  /* the burst of a token bucket, or the queue of a leaky one */
    uint64_t fixed; /* the rest of the capacity */
    bool room_follows;

    uint64_t *rooms; /* that each client needs */
    size_t count;
};

static struct gauge gauge_for(const struct tried_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;
    bool is_leaky = policy_is(policy, "leaky-bucket");
    struct gauge gauge = {
        .rate_micro = thousandths(info->count * MILLI),
        .room = thousandths(is_leaky ? info->queue : info->burst),
        .fixed = is_leaky ? thousandths(info->burst) : 0,
        .room_follows = demand_room_follows(policy),
        .rooms = allocate(policy->clients, sizeof *gauge.rooms),
    };

    if (info->align)
        gauge.peak_of_window =
            strcmp(info->align, "clock") == 0 ? peak_of_clock_windows : peak_of_own_windows;
    else if (policy_is(policy, "sliding-log"))
        gauge.peak_of_window = peak_of_log;
    else if (policy_is(policy, "sliding-counter"))
        gauge.peak_of_window = peak_of_counter;
    return gauge;
}

static bool bucket_spares(const struct gauge *gauge, struct history history, uint64_t n)
{
    uint64_t capacity = gauge->fixed + (gauge->room_follows ? n * MILLI : gauge->room);

    return peak_of_bucket(history, n * MILLI * MILLI) <= (wide)capacity * history.period_ns * MILLI;
}

static uint64_t bucket_needs(const struct gauge *gauge, struct history history)
{
    uint64_t too_few = 0, enough = 1;

    if (!gauge->room_follows && !bucket_spares(gauge, history, BUCKET_N_MAX))
        return NO_LIMIT;
    for (; !bucket_spares(gauge, history, enough); enough *= 2) {
        if (enough > BUCKET_N_MAX)
            return NO_LIMIT;
        too_few = enough;
    }
    while (too_few + 1 < enough) {
        uint64_t middle = too_few + (enough - too_few) / 2;
        *(bucket_spares(gauge, history, middle) ? &enough : &too_few) = middle;
    }
    return enough;
}

static struct sparing measure(const struct gauge *gauge, struct history history)
{
    if (gauge->peak_of_window)
        return (struct sparing){whole_units(gauge->peak_of_window(history), MILLI), NO_LIMIT};

    wide scale = (wide)history.period_ns * MILLI, fixed = gauge->fixed * scale;
    wide peak = peak_of_bucket(history, gauge->rate_micro);
    uint64_t room = whole_units(peak > fixed ? peak - fixed : 0, scale * MILLI);

    /* A limit of 0 denies everything, whatever the burst. */
    return (struct sparing){peak > 0 ? bucket_needs(gauge, history) : 0,
                            gauge->rate_micro > 0 ? room : NO_LIMIT};
}

/* All the charges, with each client's together. */
static struct charge *gather(const struct traffic *traffic)
{
    struct charge *charges = allocate(traffic->charge_count, sizeof *charges);
    uint32_t *places = allocate(traffic->clients.count, sizeof *places);

    for (size_t i = 1; i < traffic->clients.count; i++)
        places[i] = places[i - 1] + traffic->clients.all[i - 1].charges;
    for (size_t i = 0; i <= traffic->route_count; i++) {
        for (size_t j = 0; j < traffic->routes[i].term_count; j++) {
            struct term *term = &traffic->routes[i].terms[j];
            term->cost_milli =
                cost_in_thousandths(term->cost, traffic->policies[term->policy].info.cost_unit);
        }
    }
    for (size_t i = 0; i < traffic->request_count; i++) {
        const struct request *request = &traffic->requests[i];
        for (size_t j = 0; j < request->charge_count; j++)
            charges[places[traffic->charges[request->first_charge + j]]++] = (struct charge){
                (uint64_t)request->time_ns, traffic->routes[request->route].terms[j].cost_milli};
    }
    free(places);
    return charges;
}

static int compare_amounts(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void find_sparing(struct tried_policy *policy, uint64_t *rooms)
{
    qsort(policy->needs, policy->clients, sizeof *policy->needs, compare_amounts);
    qsort(rooms, policy->clients, sizeof *rooms, compare_amounts);
    for (size_t share = 0; share < SHARE_COUNT && policy->clients > 0; share++) {
        size_t last = (policy->clients * spared_percents[share] + 99) / 100 - 1;
        policy->sparing[share] = (struct sparing){policy->needs[last], rooms[last]};
    }
}

void demand_measure(struct traffic *traffic)
{
    struct gauge *gauges = allocate(traffic->policy_count, sizeof *gauges);
    struct charge *charges = gather(traffic);
    const struct charge *next = charges;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        gauges[i] = gauge_for(&traffic->policies[i]);
        traffic->policies[i].needs = allocate(traffic->policies[i].clients, sizeof(uint64_t));
    }
    for (size_t i = 0; i < traffic->clients.count; i++) {
        struct client *client = &traffic->clients.all[i];
        struct tried_policy *policy = &traffic->policies[client->policy];
        struct gauge *gauge = &gauges[client->policy];
        struct history history = {next, next + client->charges, (uint64_t)policy->info.period_ns};
        struct sparing sparing = measure(gauge, history);

        client->needs = policy->needs[gauge->count] = sparing.limit;
        gauge->rooms[gauge->count++] = sparing.room;
        next = history.end;
    }
    for (size_t i = 0; i < traffic->policy_count; i++) {
        find_sparing(&traffic->policies[i], gauges[i].rooms);
        free(gauges[i].rooms);
    }
    free(charges);
    free(gauges);
}
