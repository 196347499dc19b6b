#include "handle/header_text.h"

#include "base/append.h"

#define CONCURRENCY_UNIT ";qu=\"concurrent-requests\""
#define QUOTA_MAX        UINT64_C(999999999999999) /* the largest integer of RFC 9651 */

static_assert(RATEMAP_NAME_MAX + sizeof "\"\";q=999999999999999;w=18446744074" CONCURRENCY_UNIT <=
                  sizeof((struct header_text){0}.policy),
              "the policy's item may not fit");

/* Clients take q/w as the rate. So if the window is rounded up to whole seconds, the quota is what
 * the policy admits in that longer time. */
static uint64_t quota_in(uint64_t seconds, double limit, uint64_t window_ns,
                         const struct view *source)
{
    if (seconds * NS_PER_SECOND == window_ns || !source || (source->algorithm->takes & TAKES_HOLD))
        return (uint64_t)limit;
    if (source->limit != limit || source->params.window_ns != window_ns) /* an override's */
        return (uint64_t)(limit * (double)(seconds * NS_PER_SECOND) /
                          (double)max_u64(window_ns, 1));
    return (uint64_t)((uint128)source->policy.limit.count_micro * seconds *
                      (NS_PER_SECOND / MILLION) / source->policy.limit.period_ns);
}

/* A policy's name needs no escaping in a quoted string. */
void header_text_format(struct header_text *text, const char *name, double limit,
                        uint64_t window_ns, const struct view *source)
{
    uint64_t seconds = seconds_at_least_one(window_ns);

    *text = (struct header_text){0};
    if (source && source->algorithm->is_aligned)
        text->alignment_ns = source->policy.calendar ? NS_PER_MINUTE : window_ns;
    text->limit_length = (uint8_t)(put_decimal(text->limit, (uint64_t)limit) - text->limit);

    char *end = put_text(put_text(put_text(text->policy, "\""), name), "\"");
    text->name_length = (uint8_t)(end - text->policy);
    end = put_decimal(put_text(end, ";q="),
                      min_u64(quota_in(seconds, limit, window_ns, source), QUOTA_MAX));
    end = put_decimal(put_text(end, ";w="), seconds);
    if (source && (source->algorithm->takes & TAKES_HOLD))
        end = put_text(end, CONCURRENCY_UNIT);
    text->policy_length = (uint8_t)(end - text->policy);
}
