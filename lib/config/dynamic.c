#include "config/dynamic.h"

#include <stdlib.h>

#include "algorithm/registry.h"
#include "base/append.h"
#include "config/override.h"
#include "config/quantity.h"

#define DEFINITION_BYTES_MAX 256

/* A table takes at most ten times the memory of one without side records. */
#define KEY_BYTES_MAX (20 * sizeof(struct shared_pair))

bool is_definition(struct span text)
{
    return text.length <= DEFINITION_BYTES_MAX &&
           (span_find(text, ':') < text.length || span_find(text, '/') < text.length ||
            (span_find(text, ' ') < text.length && byte_is_one_of(text.start[0], "0123456789")));
}

static bool read_counter(const struct source *source, struct span text, struct policy *policy)
{
    *policy = (struct policy){.algorithm = ALGORITHM_plain_counter,
                              .limit = {.count_micro = INT32_MAX * MILLION, NS_PER_DAY}};
    return (is_dynamic_name(text) && span_copy(policy->name, sizeof policy->name, text)) ||
           fail_at(source, 1,
                   "%s is not a counter table's name; use at most 63 characters from "
                   "A-Z a-z 0-9 . _ - : / =",
                   format_quoted(text).text);
}

static char *put_setting(char *end, const char *key, const char *value)
{
    return put_text(put_text(put_text(put_text(end, ":"), key), "="), value);
}

static char *put_settings(char *end, const struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct limit *limit = &policy->limit;
    struct limit usual = limit_with_defaults(algorithm, *limit);

    if (limit->burst_milli != usual.burst_milli)
        end = put_setting(end, "burst", format_decimal(limit->burst_milli, THOUSAND).text);
    if (limit->queue_milli != usual.queue_milli)
        end = put_setting(end, "queue", format_decimal(limit->queue_milli, THOUSAND).text);
    if (algorithm->align && policy->algorithm != ALGORITHM_fixed_window)
        end = put_setting(end, "align", algorithm->align);
    if ((algorithm->takes & TAKES_HOLD) && limit->period_ns != DEFAULT_HOLD_NS)
        end = put_setting(end, "hold", format_symbols(limit->period_ns).text);
    return end;
}

/* The name leaves out the algorithm and the settings that are the defaults for its limit. */
static bool set_name(const struct source *source, struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    char name[4 * sizeof(struct formatted)], *end = name;

    if (algorithm->takes & TAKES_RESERVE)
        return fail_at(source, 1, "a %s policy cannot be dynamic; define it in a policy file",
                       algorithm->name);
    if (policy->algorithm != ALGORITHM_token_bucket && !policy->calendar)
        end = put_text(put_text(end, algorithm->name), ":");
    end = put_settings(put_text(end, format_override(policy, &policy->limit).text), policy);
    return span_copy(policy->name, sizeof policy->name,
                     (struct span){name, (size_t)(end - name)}) ||
           fail_at(source, 1, "its name would have more than %d characters; round its numbers",
                   RATEMAP_NAME_MAX);
}

/* Removes and returns what follows the colon before the first "=". */
static struct span take_settings(struct span *text)
{
    size_t equals = span_find(*text, '=');
    const char *colon = equals < text->length ? memrchr(text->start, ':', equals) : NULL;
    size_t length = colon ? (size_t)(colon - text->start) : text->length;
    struct span settings = span_tail(*text, length + (colon != NULL));

    *text = span_head(*text, length);
    return settings;
}

bool read_definition(struct span text, struct policy *policy, ratemap_error *error)
{
    struct source source = {.text = text, .error = error};
    struct span limit = text, algorithm = {"", 0};

    if (span_find(text, ':') < text.length &&
        span_equals(span_head(text, span_find(text, ':')), span_of(plain_counter.name)))
        return read_counter(&source, text, policy);

    struct span settings = take_settings(&limit);
    if (span_find(limit, ':') < limit.length)
        algorithm = span_cut(&limit, ':');
    if (read_limit_only(&source, span_trim(algorithm), span_trim(limit), settings, policy) &&
        set_name(&source, policy))
        return true;
    free((void *)policy->calendar);
    return false;
}

uint64_t dynamic_keys_for(const struct policy *policy, uint64_t dynamic_keys)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    uint64_t slot_bytes =
        sizeof(struct shared_pair) + cells_needed(algorithm, &policy->limit) * sizeof(shared_word);
    uint64_t bytes_max = KEY_BYTES_MAX * max_u64(dynamic_keys, plain_counter.default_keys);

    /* A table has two slots for each key. */
    return min_u64(dynamic_keys ? dynamic_keys : algorithm->default_keys,
                   bytes_max / (2 * slot_bytes));
}
