#include "policy/summary.h"

#include <stdio.h>

#include "algorithm/registry.h"
#include "policy/quantity.h"

struct shown show_limit(const struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct limit *limit = &policy->limit;
    struct shown count = show_decimal(limit->count_micro, MILLION), shown;
    size_t size = sizeof shown.text;

    if (limit->count_micro == 0)
        return (struct shown){"denies everything"};
    if (algorithm->takes & TAKES_HOLD) {
        snprintf(shown.text, size, "%.20s at once, each held for at most %.30s", count.text,
                 show_duration(limit->period_ns).text);
        return shown;
    }

    size_t used = (size_t)snprintf(shown.text, size, "%.20s per %.32s%.60s", count.text,
                                   show_period(limit->period_ns).text, algorithm->phrase);
    if (algorithm->takes & TAKES_BURST)
        used += (size_t)snprintf(shown.text + used, size - used, ", up to %.20s at once",
                                 show_decimal(limit->burst_milli, THOUSAND).text);
    if (algorithm->takes & TAKES_QUEUE)
        snprintf(shown.text + used, size - used, " and %.20s waiting",
                 show_decimal(limit->queue_milli, THOUSAND).text);
    return shown;
}
