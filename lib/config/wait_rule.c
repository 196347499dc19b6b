#include "config/wait_rule.h"

#include "config/quantity.h"

#define DEFAULT_MAX_WAITERS 256

bool read_wait_rule(const struct source *source, const struct entry *max_wait,
                    const struct entry *max_waiters, struct wait_rule *rule)
{
    if (max_wait->line == 0)
        return max_waiters->line == 0 ||
               fail_at(source, max_waiters->line,
                       "max_waiters needs max_wait; remove it, or add one like max_wait = 2s");

    rule->max_waiters = DEFAULT_MAX_WAITERS;
    if (!entry_duration(source, max_wait, &rule->max_wait_ns) ||
        !entry_count(source, max_waiters, WAITERS_MAX, &rule->max_waiters))
        return false;
    return rule->max_wait_ns <= WAIT_MAX_NS ||
           fail_entry(source, max_wait, "is too long; the maximum is %s",
                      format_symbols(WAIT_MAX_NS).text);
}
