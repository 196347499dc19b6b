#include "config/ban_rule.h"

#include <stdio.h>

#include "config/quantity.h"

const char *const ban_scope_names[] = {[BAN_SCOPE_KEY] = "key", [BAN_SCOPE_CLIENT] = "client"};

static bool read_steps(const struct source *source, const struct entry *entry,
                       struct ban_rule *rule)
{
    for (struct span rest = entry->value; rest.length > 0; rule->step_count++) {
        struct entry step = {entry->key, span_trim(span_cut(&rest, ',')), entry->line};
        uint64_t *step_ns = &rule->steps_ns[rule->step_count];

        if (rule->step_count == BAN_STEPS_MAX)
            return fail_entry(source, entry, "has too many steps; the maximum is %d",
                              BAN_STEPS_MAX);
        if (!entry_duration(source, &step, step_ns))
            return false;
        if (rule->step_count > 0 && step_ns[0] < step_ns[-1])
            warn_entry(source, &step, "is shorter than the step before it; list the longest last");
    }
    return true;
}

bool read_ban_rule(const struct source *source, const struct entry *steps,
                   const struct entry *scope, struct ban_rule *rule)
{
    size_t chosen = BAN_SCOPE_KEY;

    if (steps->line == 0)
        return scope->line == 0 ||
               fail_at(source, scope->line, "ban_scope needs a ban; add one like ban = 1h");
    if (!entry_choose(source, scope, ban_scope_names, COUNT_OF(ban_scope_names), &chosen))
        return false;
    rule->scope = (uint32_t)chosen;
    return read_steps(source, steps, rule);
}

bool ban_rule_is_valid(const struct ban_rule *rule)
{
    return rule->step_count <= BAN_STEPS_MAX && rule->scope < COUNT_OF(ban_scope_names) &&
           ban_rule_longest_ns(rule) <= PERIOD_MAX_NS;
}

uint64_t ban_rule_longest_ns(const struct ban_rule *rule)
{
    uint64_t longest_ns = 0;

    for (size_t i = 0; i < rule->step_count; i++)
        longest_ns = max_u64(longest_ns, rule->steps_ns[i]);
    return longest_ns;
}

struct formatted format_ban_steps(const struct ban_rule *rule)
{
    struct formatted out = {""};

    for (size_t i = 0, used = 0; i < rule->step_count; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%.20s", i ? ", " : "",
                                 format_symbols(rule->steps_ns[i]).text);
    return out;
}
