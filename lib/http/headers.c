/* The response headers: X-RateLimit-*, and RateLimit and RateLimit-Policy as in
 * draft-ietf-httpapi-ratelimit-headers-10. A policy's name needs no escaping in a quoted string.
 */
#include "base/append.h"
#include "handle/map.h"

/* A header that does not fit is written to `spare`. */
struct header_list {
    ratemap_header *headers;
    size_t capacity;
    size_t count;
    ratemap_header spare;
};

/* The longest value is a name in quotes and two numbers. */
static_assert(RATEMAP_NAME_MAX + 2 + 2 * sizeof ";q=18446744073709551615" <=
                  sizeof((ratemap_header){0}.value),
              "a header's value may not fit");

static char *add(struct header_list *list, const char *name)
{
    ratemap_header *header =
        list->count < list->capacity ? &list->headers[list->count++] : &list->spare;

    header->name = name;
    return header->value;
}

static void add_number(struct header_list *list, const char *name, uint64_t number)
{
    *put_decimal(add(list, name), number) = '\0';
}

static char *add_item(struct header_list *list, const char *name, const ratemap_policy *policy)
{
    return put_text(put_text(put_text(add(list, name), "\""), policy->name), "\"");
}

static char *put_parameter(char *out, const char *name, uint64_t number)
{
    return put_decimal(put_text(out, name), number);
}

static uint64_t seconds_at_least_one(int64_t ns)
{
    return max_u64(divide_up((uint64_t)ns, NS_PER_SECOND), 1);
}

/* A window's end is rounded up to a clock tick of at most a second. That must not make a new
 * 60-second window appear as 61 seconds. */
static uint64_t seconds_until_more(const ratemap_decision *decision)
{
    uint64_t seconds = divide_up((uint64_t)decision->more_after_ns, NS_PER_SECOND);
    uint64_t window = seconds_at_least_one(decision->window_ns);
    uint64_t tick_max_ns = (uint64_t)decision->window_ns > NS_PER_DAY ? NS_PER_SECOND : NS_PER_MS;
    bool is_rounding = decision->more_after_ns - decision->window_ns < (int64_t)tick_max_ns;

    return is_rounding ? min_u64(seconds, window) : seconds;
}

static void add_ietf(struct header_list *list, const ratemap_decision *decision)
{
    char *out = add_item(list, "RateLimit-Policy", decision->policy);
    out = put_parameter(out, ";q=", (uint64_t)decision->limit);
    *put_parameter(out, ";w=", seconds_at_least_one(decision->window_ns)) = '\0';

    out = add_item(list, "RateLimit", decision->policy);
    out = put_parameter(out, ";r=", (uint64_t)decision->remaining);
    if (decision->retry_after_ns != RATEMAP_NEVER)
        out = put_parameter(out, ";t=",
                            decision->allowed ? seconds_until_more(decision)
                                              : seconds_at_least_one(decision->retry_after_ns));
    *out = '\0';
}

static void add_x_ratelimit(struct header_list *list, const ratemap_decision *decision)
{
    uint64_t reset_ns = clock_wall() + (uint64_t)decision->reset_after_ns;

    add_number(list, "X-RateLimit-Limit", (uint64_t)decision->limit);
    add_number(list, "X-RateLimit-Remaining", (uint64_t)decision->remaining);
    add_number(list, "X-RateLimit-Reset", divide_up(reset_ns, NS_PER_SECOND));
}

static NEVER_INLINE FLATTEN size_t write_headers(const ratemap_decision *decision, unsigned wanted,
                                                 ratemap_header *headers, size_t capacity)
{
    struct header_list list; /* `spare` needs no clearing */

    list.headers = headers;
    list.capacity = capacity;
    list.count = 0;
    if (!decision->allowed && decision->retry_after_ns != RATEMAP_NEVER)
        add_number(&list, "Retry-After", seconds_at_least_one(decision->retry_after_ns));
    if (wanted & HEADERS_X_RATELIMIT)
        add_x_ratelimit(&list, decision);
    if (wanted & HEADERS_IETF)
        add_ietf(&list, decision);
    return list.count;
}

size_t ratemap_headers(const ratemap_decision *decision, ratemap_header *headers, size_t capacity)
{
    if (!decision || !headers || !decision->policy || decision->status < 0 ||
        decision->status == RATEMAP_PENDING)
        return 0;

    unsigned wanted = map_http(decision->policy->map).headers;
    return wanted ? write_headers(decision, wanted, headers, capacity) : 0;
}
