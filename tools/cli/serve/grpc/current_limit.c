#include "serve/grpc/current_limit.h"

#include <math.h>
#include <string.h>

#include "array.h"
#include "number.h"

#define CACHE_SLOTS 64

static const struct {
    Pb__Unit unit;
    int64_t ns;
} units[] = {
    {PB__UNIT__SECOND, NS_PER_SECOND},
    {PB__UNIT__MINUTE, 60 * NS_PER_SECOND},
    {PB__UNIT__HOUR, 3600 * NS_PER_SECOND},
    {PB__UNIT__DAY, 86400 * NS_PER_SECOND},
};
#define LAST_UNIT (COUNT_OF(units) - 1)

static bool is_whole(double amount)
{
    return fabs(amount - round(amount)) < 1e-6 && amount >= 0.5;
}

/* "10/15m" keeps its period. "0.5/s" and "1/100ms" get the shortest unit with a whole count. */
static struct current_limit limit_for_rate(double count, int64_t period_ns)
{
    size_t i = LAST_UNIT;

    if ((is_whole(count) || count == 0) && period_ns % NS_PER_SECOND == 0) {
        while (period_ns % units[i].ns != 0)
            i--;
        return (struct current_limit){to_uint32(round(count)), units[i].unit,
                                      (uint32_t)(period_ns / units[i].ns)};
    }

    double per_ns = count / (double)period_ns;
    for (i = 0; i < LAST_UNIT && !is_whole(per_ns * (double)units[i].ns);)
        i++;
    return (struct current_limit){to_uint32(round(per_ns * (double)units[i].ns)), units[i].unit, 1};
}

static Pb__Unit calendar_unit(const char *name)
{
    return strcmp(name, "year") == 0    ? PB__UNIT__YEAR
           : strcmp(name, "month") == 0 ? PB__UNIT__MONTH
           : strcmp(name, "week") == 0  ? PB__UNIT__WEEK
                                        : PB__UNIT__DAY;
}

/* A bucket's decision has its capacity and its time to fill, which give the same rate as the
 * policy's own figures unless the key has an override. */
static struct current_limit describe(const ratemap_decision *decision)
{
    ratemap_policy_info info = {.size = sizeof info};

    ratemap_policy_describe(decision->policy, &info);
    if (info.is_in_flight || info.calendar)
        return (struct current_limit){
            to_uint32(decision->limit),
            info.calendar ? calendar_unit(info.calendar) : PB__UNIT__UNKNOWN, 1};

    double by_policy = info.count * (double)decision->window_ns;
    double by_decision = decision->limit * (double)info.period_ns;
    return info.period_ns > 0 && fabs(by_policy - by_decision) <= 1e-3 * by_decision
               ? limit_for_rate(info.count, info.period_ns)
               : limit_for_rate(decision->limit, decision->window_ns);
}

/* Describing a policy takes longer than the rest of a call. A change of the limit also changes the
 * decision's figures, so it misses this cache. */
struct current_limit current_limit_of(const ratemap_decision *decision)
{
    static struct cached {
        const ratemap_policy *policy;
        double limit;
        int64_t window_ns;
        struct current_limit result;
    } cache[CACHE_SLOTS];
    struct cached *slot = &cache[(uintptr_t)decision->policy / sizeof(max_align_t) % CACHE_SLOTS];

    if (slot->policy != decision->policy || slot->limit != decision->limit ||
        slot->window_ns != decision->window_ns)
        *slot = (struct cached){decision->policy, decision->limit, decision->window_ns,
                                describe(decision)};
    return slot->result;
}
