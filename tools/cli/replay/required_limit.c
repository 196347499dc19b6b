/* A client that is never denied is charged for every request. In a window algorithm its usage
 * therefore does not depend on N, and its peak usage is the required N. In a bucket, N also sets
 * the refill rate, so it is found by binary search. Amounts are in thousandths.
 *
 * None of that holds if a charge or a permit depends on the response. limit_search.c handles that.
 */
#include "replay/required_limit.h"

#include <math.h>
#include <stdlib.h>

#include "array.h"
#include "number.h"
#include "replay/alloc.h"
#include "replay/calendar_windows.h"
#include "replay/limit_search.h"

#define MILLI         1000
#define BUCKET_N_MAX  UINT64_C(1000000000000)
#define SMALL_AMOUNTS 1024

__extension__ typedef unsigned __int128 uint128;

struct charge {
    uint64_t time_ns;
    uint64_t cost;
};

/* One client's charges, in time order. */
struct charge_list {
    const struct charge *start, *end;
    uint64_t period_ns;
    bool follows_clock;          /* fixed windows are aligned to the clock */
    const uint64_t *window_ends; /* of calendar windows; or NULL */
    size_t window_count;
};

static uint128 max_u128(uint128 a, uint128 b)
{
    return a > b ? a : b;
}

static uint64_t ceil_div(uint128 amount, uint128 unit)
{
    uint128 units = (amount + unit - 1) / unit;
    return units < NO_LIMIT ? (uint64_t)units : NO_LIMIT;
}

/* The end of the fixed window that a charge at this time opens. */
static uint64_t window_end(const struct charge_list *list, uint64_t time_ns)
{
    size_t low = 0, high = list->window_count;

    if (!list->window_ends)
        return time_ns + list->period_ns - (list->follows_clock ? time_ns % list->period_ns : 0);
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        *(list->window_ends[middle - 1] > time_ns ? &high : &low) = middle;
    }
    return list->window_ends[low];
}

static uint128 peak_of_windows(struct charge_list list)
{
    uint128 used = 0, peak = 0;
    uint64_t end_ns = 0;

    for (const struct charge *charge = list.start; charge < list.end; charge++) {
        if (charge->time_ns >= end_ns || used == 0) {
            end_ns = window_end(&list, charge->time_ns);
            used = 0;
        }
        used += charge->cost;
        peak = max_u128(peak, used);
    }
    return peak;
}

static uint128 peak_of_log(struct charge_list list)
{
    const struct charge *oldest = list.start;
    uint128 used = 0, peak = 0;

    for (const struct charge *charge = list.start; charge < list.end; charge++) {
        for (; oldest->time_ns + list.period_ns <= charge->time_ns; oldest++)
            used -= oldest->cost;
        used += charge->cost;
        peak = max_u128(peak, used);
    }
    return peak;
}

static uint128 peak_of_counter(struct charge_list list)
{
    uint128 previous = 0, current = 0, peak = 0;
    uint64_t period_ns = list.period_ns, end_ns = 0;

    for (const struct charge *charge = list.start; charge < list.end; charge++) {
        if (charge->time_ns >= end_ns) {
            previous = charge->time_ns < end_ns + period_ns ? current : 0;
            current = 0;
            end_ns = charge->time_ns - charge->time_ns % period_ns + period_ns;
        }
        current += charge->cost;
        if (charge->cost > 0 && previous + current > peak)
            peak = max_u128(
                peak, previous * (end_ns - charge->time_ns) / period_ns / MILLI * MILLI + current);
    }
    return peak;
}

/* The peak level, in millionths times period_ns, of a bucket that drains at `rate_micro`. */
static uint128 peak_of_bucket(struct charge_list list, uint64_t rate_micro)
{
    uint128 debt = 0, peak = 0, scale = (uint128)list.period_ns * MILLI;
    uint64_t then_ns = 0;

    for (const struct charge *charge = list.start; charge < list.end; charge++) {
        uint128 refill = (uint128)rate_micro * (charge->time_ns - then_ns);
        debt = (debt > refill ? debt - refill : 0) + charge->cost * scale;
        peak = max_u128(peak, debt);
        then_ns = charge->time_ns;
        if (peak >> 126)
            break; /* larger than any bucket, and about to overflow */
    }
    return peak;
}

const char *bucket_size_key(const struct replay_policy *policy)
{
    if (policy_is(policy, "leaky-bucket"))
        return "queue";
    return policy_is(policy, "token-bucket") ? "burst" : NULL;
}

static uint64_t thousandths(double amount)
{
    return (uint64_t)llround(amount * MILLI);
}

bool bucket_size_tracks_limit(const struct replay_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;
    double bucket_size = policy_is(policy, "leaky-bucket") ? info->queue : info->burst;

    return bucket_size_key(policy) && fabs(bucket_size - fmax(info->count, 1)) < 1.0 / MILLI;
}

/* One policy's parameters. */
struct limit_params {
    uint128 (*peak_of_window)(struct charge_list); /* NULL for a bucket */
    uint64_t rate_micro;                           /* millionths per period */
    uint64_t bucket_size; /* the burst of a token bucket, or the queue of a leaky one */
    uint64_t fixed;       /* the rest of the capacity: a leaky bucket's burst */
    bool size_tracks_limit, follows_clock;
    uint64_t *window_ends;
    size_t window_count;
};

static struct limit_params params_of(const struct replay_policy *policy)
{
    const ratemap_policy_info *info = &policy->info;
    bool is_leaky = policy_is(policy, "leaky-bucket");
    struct limit_params params = {
        .rate_micro = thousandths(info->count * MILLI),
        .bucket_size = thousandths(is_leaky ? info->queue : info->burst),
        .fixed = is_leaky ? thousandths(info->burst) : 0,
        .size_tracks_limit = bucket_size_tracks_limit(policy),
        .follows_clock = info->align && strcmp(info->align, "clock") == 0,
    };

    if (info->align || info->calendar)
        params.peak_of_window = peak_of_windows;
    else if (policy_is(policy, "sliding-log"))
        params.peak_of_window = peak_of_log;
    else if (policy_is(policy, "sliding-counter"))
        params.peak_of_window = peak_of_counter;
    return params;
}

static bool bucket_admits_all(const struct limit_params *params, struct charge_list list,
                              uint64_t n)
{
    uint64_t capacity =
        params->fixed + (params->size_tracks_limit ? n * MILLI : params->bucket_size);

    return peak_of_bucket(list, n * MILLI * MILLI) <= (uint128)capacity * list.period_ns * MILLI;
}

static uint64_t bucket_required_limit(const struct limit_params *params, struct charge_list list)
{
    uint64_t too_few = 0, enough = 1;

    if (!params->size_tracks_limit && !bucket_admits_all(params, list, BUCKET_N_MAX))
        return NO_LIMIT;
    for (; !bucket_admits_all(params, list, enough); enough *= 2) {
        if (enough > BUCKET_N_MAX)
            return NO_LIMIT;
        too_few = enough;
    }
    while (too_few + 1 < enough) {
        uint64_t middle = too_few + (enough - too_few) / 2;
        *(bucket_admits_all(params, list, middle) ? &enough : &too_few) = middle;
    }
    return enough;
}

struct requirement {
    uint64_t limit, bucket_size;
};

static struct requirement required_for_client(const struct limit_params *params,
                                              struct charge_list list)
{
    if (params->peak_of_window)
        return (struct requirement){ceil_div(params->peak_of_window(list), MILLI), NO_LIMIT};

    uint128 scale = (uint128)list.period_ns * MILLI, fixed = params->fixed * scale;
    uint128 peak = peak_of_bucket(list, params->rate_micro);
    uint64_t bucket_size = ceil_div(peak > fixed ? peak - fixed : 0, scale * MILLI);

    bucket_size += bucket_size == 0 && fixed == 0; /* a token bucket's burst must be above 0 */

    /* A limit of 0 denies everything, whatever the burst. */
    return (struct requirement){peak > 0 ? bucket_required_limit(params, list) : 0,
                                params->rate_micro > 0 ? bucket_size : NO_LIMIT};
}

static struct charge *group_charges_by_client(const struct traffic *traffic)
{
    struct charge *charges = xcalloc(traffic->charge_count, sizeof *charges);
    uint32_t *offsets = xcalloc(traffic->clients.count, sizeof *offsets);

    for (size_t i = 1; i < traffic->clients.count; i++)
        offsets[i] = offsets[i - 1] + traffic->clients.all[i - 1].charges;
    for (size_t i = 0; i < traffic->set_count; i++) {
        for (size_t j = 0; j < traffic->sets[i].check_count; j++) {
            struct route_check *check = &traffic->sets[i].checks[j];
            if (!traffic->policies[check->policy].is_client_ban)
                check->cost_milli = cost_in_thousandths(
                    check->request.cost, traffic->policies[check->policy].info.cost_unit);
        }
    }
    for (size_t i = 0; i < traffic->request_count; i++) {
        const struct request *request = &traffic->requests[i];
        for (size_t j = 0; j < request->charge_count; j++)
            charges[offsets[traffic->charges[request->first_charge + j]]++] = (struct charge){
                (uint64_t)request->time_ns, traffic->sets[request->check_set].checks[j].cost_milli};
    }
    free(offsets);
    return charges;
}

/* Most clients require very little, so their amounts are counted and not compared. */
static void sort_amounts(uint64_t *amounts, size_t count)
{
    size_t small[SMALL_AMOUNTS] = {0}, first_large = count, at = 0;

    for (size_t i = count; i-- > 0;) {
        if (amounts[i] < SMALL_AMOUNTS)
            small[amounts[i]]++;
        else
            amounts[--first_large] = amounts[i];
    }
    for (uint64_t amount = 0; at < first_large; amount++) {
        while (small[amount]-- > 0)
            amounts[at++] = amount;
    }
    qsort(amounts + first_large, count - first_large, sizeof *amounts, compare_uint64);
}

/* Leaves each policy's amounts in `required_limits`, in ascending order. */
static void find_recommendations(struct traffic *traffic, enum setting_kind kind)
{
    size_t *counts = xcalloc(traffic->policy_count, sizeof *counts);

    for (uint32_t i = 0; i < traffic->clients.count; i++) {
        uint16_t index = traffic->clients.all[i].policy;
        traffic->policies[index].required_limits[counts[index]++] =
            *required_amount(traffic, i, kind);
    }
    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];

        sort_amounts(policy->required_limits, policy->clients);
        for (size_t j = 0; j < PERCENTILE_COUNT && policy->clients > 0; j++) {
            size_t last = (policy->clients * unaffected_percents[j] + 99) / 100 - 1;
            policy->recommended[kind][j].amount = policy->required_limits[last];
        }
    }
    free(counts);
}

static bool compute_from_charges(struct traffic *traffic)
{
    struct limit_params *all_params = xcalloc(traffic->policy_count, sizeof *all_params);
    struct charge *charges = group_charges_by_client(traffic);
    const struct charge *next = charges;
    bool ok = true;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        all_params[i] = params_of(&traffic->policies[i]);
        if (ok && traffic->policies[i].info.calendar) {
            all_params[i].window_ends = calendar_window_ends(traffic, &traffic->policies[i].info,
                                                             &all_params[i].window_count);
            ok = all_params[i].window_ends != NULL;
        }
    }
    for (size_t i = 0; ok && i < traffic->clients.count; i++) {
        struct client *client = &traffic->clients.all[i];
        struct replay_policy *policy = &traffic->policies[client->policy];
        struct limit_params *params = &all_params[client->policy];
        struct charge_list list = {next,
                                   next + client->charges,
                                   (uint64_t)policy->info.period_ns,
                                   params->follows_clock,
                                   params->window_ends,
                                   params->window_count};
        struct requirement required = !policy_has_recommendations(policy) || policy->needs_response
                                          ? (struct requirement){NO_LIMIT, NO_LIMIT}
                                          : required_for_client(params, list);

        client->required_limit = required.limit;
        traffic->required_sizes[i] = required.bucket_size;
        next = list.end;
    }
    for (size_t i = 0; i < traffic->policy_count; i++)
        free(all_params[i].window_ends);
    free(charges);
    free(all_params);
    return ok;
}

bool required_limits_compute(struct traffic *traffic)
{
    traffic->required_sizes = xcalloc(traffic->clients.count, sizeof *traffic->required_sizes);
    if (!compute_from_charges(traffic))
        return false;

    for (size_t i = 0; i < traffic->policy_count; i++) {
        struct replay_policy *policy = &traffic->policies[i];

        if (policy_has_recommendations(policy) && policy->needs_response &&
            !limit_search_run(traffic, (uint16_t)i))
            return false;
        policy->required_limits = xcalloc(policy->clients, sizeof *policy->required_limits);
    }
    find_recommendations(traffic, SETTING_SIZE);
    find_recommendations(traffic, SETTING_LIMIT);
    return true;
}
