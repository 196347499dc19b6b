#include "config/dynamic.h"

#include <stdio.h>
#include <stdlib.h>

#include "algorithm/registry.h"
#include "config/override.h"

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
                   "A-Z a-z 0-9 . _ - : /",
                   format_quoted(text).text);
}

/* The name leaves out an algorithm that is the default for its limit. */
static bool set_name(const struct source *source, struct policy *policy)
{
    bool is_default = policy->algorithm == ALGORITHM_token_bucket || policy->calendar;
    const struct algorithm *algorithm = algorithms[policy->algorithm];

    if (algorithm->takes & (TAKES_HOLD | TAKES_RESERVE))
        return fail_at(source, 1, "a %s policy cannot be dynamic; define it in a policy file",
                       algorithm->name);
    snprintf(policy->name, sizeof policy->name, "%.16s%s%.46s", is_default ? "" : algorithm->name,
             is_default ? "" : ":", format_override(policy, &policy->limit).text);
    return true;
}

bool read_definition(struct span text, struct policy *policy, ratemap_error *error)
{
    struct source source = {.text = text, .error = error};
    struct span limit = text, algorithm = {"", 0};

    if (span_find(text, ':') < text.length)
        algorithm = span_cut(&limit, ':');
    if (span_equals(algorithm, span_of(plain_counter.name)))
        return read_counter(&source, text, policy);
    if (read_limit_only(&source, span_trim(algorithm), span_trim(limit), policy) &&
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
