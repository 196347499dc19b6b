/* The response headers: X-RateLimit-*, and RateLimit and RateLimit-Policy as in
 * draft-ietf-httpapi-ratelimit-headers-10.
 *
 * Text is copied in blocks of a fixed size, which need no call. Later text overwrites the excess.
 */
#include "http/headers.h"

#include "base/append.h"
#include "handle/header_text.h"
#include "handle/map.h"
#include "handle/rcu.h"

#define NUMBER_BYTES     sizeof((struct header_text){0}.limit)
#define ITEM_BYTES       sizeof((struct header_text){0}.policy)
#define SHORT_ITEM_BYTES 32

static_assert(ITEM_BYTES <= sizeof((ratemap_header){0}.value) &&
                  RATEMAP_NAME_MAX + sizeof "\"\";r=18446744073709551615;t=18446744074" <=
                      ITEM_BYTES,
              "a header's value may not fit");
static_assert(4 * NUMBER_BYTES + 2 * ITEM_BYTES <= RATEMAP_HEADER_VALUES_SIZE,
              "the values may not fit");

struct writer {
    ratemap_header_line *line;
    char *next;
    const char *remaining; /* formatted once for two headers */
    size_t remaining_length;
};

/* The value has been written from `next` to `end`. */
static ALWAYS_INLINE void add(struct writer *writer, const char *name, char *end)
{
    *writer->line++ =
        (ratemap_header_line){{name, strlen(name)}, {writer->next, (size_t)(end - writer->next)}};
    writer->next = end;
}

static ALWAYS_INLINE char *put_remaining(char *out, const struct writer *writer)
{
    memcpy(out, writer->remaining, NUMBER_BYTES);
    return out + writer->remaining_length;
}

static ALWAYS_INLINE char *put_item(char *out, const struct header_text *text, size_t length)
{
    if (likely(length <= SHORT_ITEM_BYTES))
        memcpy(out, text->policy, SHORT_ITEM_BYTES);
    else
        memcpy(out, text->policy, ITEM_BYTES);
    return out + length;
}

/* A window's end is rounded up to a clock tick of at most a second. That must not make a new
 * 60-second window appear as 61 seconds. */
static uint64_t seconds_until_more(const ratemap_decision *decision)
{
    uint64_t seconds = divide_up((uint64_t)decision->more_after_ns, NS_PER_SECOND);
    if (likely(decision->more_after_ns <= decision->window_ns))
        return seconds;

    uint64_t window = seconds_at_least_one((uint64_t)decision->window_ns);
    uint64_t tick_max_ns = (uint64_t)decision->window_ns > NS_PER_DAY ? NS_PER_SECOND : NS_PER_MS;
    bool is_rounding = decision->more_after_ns - decision->window_ns < (int64_t)tick_max_ns;
    return is_rounding ? min_u64(seconds, window) : seconds;
}

static void add_retry_after(struct writer *writer, const ratemap_decision *decision)
{
    if (!decision->allowed && decision->retry_after_ns != RATEMAP_NEVER)
        add(writer, "Retry-After",
            put_decimal(writer->next, seconds_at_least_one((uint64_t)decision->retry_after_ns)));
}

static void add_ietf(struct writer *writer, const ratemap_decision *decision,
                     const struct header_text *text)
{
    add(writer, "RateLimit-Policy", put_item(writer->next, text, text->policy_length));

    char *end = put_item(writer->next, text, text->name_length);
    end = put_remaining(put_text(end, ";r="), writer);
    if (decision->retry_after_ns != RATEMAP_NEVER)
        end = put_decimal(put_text(end, ";t="),
                          decision->allowed
                              ? seconds_until_more(decision)
                              : seconds_at_least_one((uint64_t)decision->retry_after_ns));
    add(writer, "RateLimit", end);
}

/* An aligned window ends at a multiple of its length. The wall clock is read after the decision,
 * and drifts from the region's clock, so the sum can be slightly later. A difference of a second or
 * more is real, such as after a step of the wall clock, and is kept. */
static uint64_t reset_time_ns(const ratemap_decision *decision, uint64_t wall_ns,
                              uint64_t alignment_ns)
{
    uint64_t reset_ns = wall_ns + (uint64_t)decision->reset_after_ns;

    if (alignment_ns == 0 || decision->reason == RATEMAP_REASON_BANNED ||
        decision->reset_after_ns == 0)
        return reset_ns;

    uint64_t late_ns = reset_ns % alignment_ns;
    return late_ns < min_u64(NS_PER_SECOND, alignment_ns / 2) ? reset_ns - late_ns : reset_ns;
}

static void add_x_ratelimit(struct writer *writer, const ratemap_decision *decision,
                            const struct header_text *text, uint64_t wall_ns)
{
    uint64_t reset = divide_up(reset_time_ns(decision, wall_ns, text->alignment_ns), NS_PER_SECOND);

    memcpy(writer->next, text->limit, NUMBER_BYTES);
    add(writer, "X-RateLimit-Limit", writer->next + text->limit_length);
    add(writer, "X-RateLimit-Remaining", put_remaining(writer->next, writer));
    add(writer, "X-RateLimit-Reset", put_decimal(writer->next, reset));
}

static bool is_source_of(const struct view *view, const ratemap_decision *decision)
{
    return view && view->limit == decision->limit &&
           view->params.window_ns == (uint64_t)decision->window_ns;
}

/* The decision may come from a cluster policy's local limit, from an override, or from before a
 * reconfiguration. A calendar window's length varies too. */
static const struct header_text *text_for(const ratemap_decision *decision,
                                          struct header_text *spare)
{
    const struct view *view = atomic_load(&decision->policy->view);

    if (likely(is_source_of(view, decision)))
        return &view->header_text;
    if (view && is_source_of(view->local, decision))
        return &view->local->header_text;

    uint64_t window_ns = (uint64_t)decision->window_ns;
    bool has_same_windows = view && (view->params.window_ns == window_ns || view->policy.calendar);
    header_text_format(spare, decision->policy->name, decision->limit, window_ns,
                       has_same_windows ? view : NULL);
    return spare;
}

/* A banned address has no limit to report, and neither has an unlimited key. */
static NEVER_INLINE size_t write_without_limit(const ratemap_decision *decision,
                                               ratemap_header_line *lines, char *values)
{
    struct writer writer = {.line = lines, .next = values};

    add_retry_after(&writer, decision);
    return (size_t)(writer.line - lines);
}

FLATTEN size_t headers_write(const ratemap_decision *decision,
                             ratemap_header_line lines[RATEMAP_HEADERS_MAX],
                             char values[RATEMAP_HEADER_VALUES_SIZE])
{
    unsigned wanted = map_http(decision->policy->map).headers;
    if (unlikely(!wanted || decision->window_ns == 0))
        return wanted ? write_without_limit(decision, lines, values) : 0;

    char remaining[NUMBER_BYTES] = {0};
    struct writer writer = {
        lines, values, remaining,
        (size_t)(put_decimal(remaining, (uint64_t)decision->remaining) - remaining)};
    uint64_t wall_ns = wanted & HEADERS_X_RATELIMIT ? clock_wall() : 0;
    struct header_text spare;

    urcu_bp_read_lock();
    const struct header_text *text = text_for(decision, &spare);
    add_retry_after(&writer, decision);
    if (wanted & HEADERS_X_RATELIMIT)
        add_x_ratelimit(&writer, decision, text, wall_ns);
    if (wanted & HEADERS_IETF)
        add_ietf(&writer, decision, text);
    urcu_bp_read_unlock();
    return (size_t)(writer.line - lines);
}

size_t ratemap_headers(const ratemap_decision *decision, ratemap_header *headers, size_t capacity)
{
    ratemap_header_line lines[RATEMAP_HEADERS_MAX];
    char values[RATEMAP_HEADER_VALUES_SIZE];

    if (!decision || !headers || !decision->policy || decision->status < 0 ||
        decision->status == RATEMAP_PENDING)
        return 0;

    size_t count = min_u64(headers_write(decision, lines, values), capacity);
    for (size_t i = 0; i < count; i++) {
        headers[i].name = lines[i].name.start;
        *put_bytes(headers[i].value, lines[i].value.start, lines[i].value.length) = '\0';
    }
    return count;
}
