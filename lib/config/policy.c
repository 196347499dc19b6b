#include "config/policy.h"

#include <inttypes.h>
#include <string.h>

#include "algorithm/registry.h"
#include "config/quantity.h"
#include "config/reserve.h"
#include "config/timezone.h"

/* With a smaller reserve, a rate's keys get nearly the same threshold, whatever they have used. */
#define RATE_RESERVE_ENOUGH_MILLI (2 * THOUSAND)

enum {
    KEY_ALGORITHM,
    KEY_LIMIT,
    KEY_BURST,
    KEY_QUEUE,
    KEY_ALIGN,
    KEY_HOLD,
    KEY_KEYS,
    KEY_WHEN_FULL,
    KEY_DRY_RUN,
    KEY_RECORD_KEYS,
    KEY_SCOPE,
    KEY_LEASE,
    KEY_OVERDRAFT,
    KEY_ON_UNREACHABLE,
    KEY_TIMEZONE,
    KEY_BAN,
    KEY_BAN_SCOPE,
    KEY_RESERVE,
    KEY_MAX_WAIT,
    KEY_MAX_WAITERS,
};

const char *const when_full_names[] = {
    [WHEN_FULL_EVICT] = "evict",
    [WHEN_FULL_ALLOW] = "allow",
    [WHEN_FULL_DENY] = "deny",
};

/* Picks an algorithm by the name in `entry`. If `name` is given, `entry` is `align` instead, and
 * picks among the variants of that algorithm. */
static bool choose_algorithm(const struct source *source, const struct entry *entry,
                             const char *name, uint32_t *row)
{
    const char *choices[ALGORITHM_COUNT];
    uint32_t rows[ALGORITHM_COUNT];
    size_t count = 0, chosen = 0;

    for (uint32_t i = 0; i < ALGORITHM_COUNT; i++) {
        bool offered = name ? strcmp(algorithms[i]->name, name) == 0
                            : i == 0 || strcmp(algorithms[i]->name, algorithms[i - 1]->name) != 0;
        if (offered && !algorithms[i]->update) {
            choices[count] = name ? algorithms[i]->align : algorithms[i]->name;
            rows[count++] = i;
        }
    }
    if (count == 0 || !entry_choose(source, entry, choices, count, &chosen))
        return false;
    *row = rows[chosen];
    return true;
}

static bool check_key_applies(const struct source *source, const struct entry *entry,
                              const struct algorithm *algorithm, unsigned key)
{
    if (entry->line == 0 || (algorithm->takes & key))
        return true;
    if ((algorithm->takes & TAKES_RESERVE) && (key & (TAKES_BURST | TAKES_HOLD)))
        return fail_at(source, entry->line,
                       "a fair share %s does not use %s; remove it, or write the limit like %s",
                       key == TAKES_HOLD ? "of a rate" : "in flight", entry->key,
                       key == TAKES_HOLD ? "16" : "1000/s");
    return fail_at(source, entry->line, "%s does not use %s; remove it, or change the algorithm",
                   algorithm->name, entry->key);
}

static bool is_plain_number(struct span text)
{
    while (text.length > 0 && byte_is_one_of(text.start[0], "0123456789."))
        text = span_tail(text, 1);
    return text.length == 0;
}

/* A mistake in the limit is reported later, when the algorithm is known. */
static bool asks_for_calendar(const struct entry *entries)
{
    struct source quiet = {.name = "", .error = &(ratemap_error){0}};
    enum calendar_unit unit = CALENDAR_NONE;

    return entries[KEY_TIMEZONE].line != 0 ||
           (entries[KEY_LIMIT].line != 0 &&
            entry_rate(&quiet, &entries[KEY_LIMIT], &(struct limit){0}, &unit) && unit);
}

static bool read_algorithm(const struct source *source, const struct entry *entries, uint32_t *row)
{
    *row = ALGORITHM_fixed_window;
    if ((entries[KEY_ALGORITHM].line != 0 || !asks_for_calendar(entries)) &&
        !choose_algorithm(source, &entries[KEY_ALGORITHM], NULL, row))
        return false;

    if (*row == ALGORITHM_fair_rate && is_plain_number(entries[KEY_LIMIT].value))
        *row = ALGORITHM_fair_pool;

    const struct algorithm *algorithm = algorithms[*row];
    return check_key_applies(source, &entries[KEY_BURST], algorithm, TAKES_BURST) &&
           check_key_applies(source, &entries[KEY_QUEUE], algorithm, TAKES_QUEUE) &&
           check_key_applies(source, &entries[KEY_ALIGN], algorithm, TAKES_ALIGN) &&
           check_key_applies(source, &entries[KEY_HOLD], algorithm, TAKES_HOLD) &&
           check_key_applies(source, &entries[KEY_MAX_WAIT], algorithm, TAKES_HOLD) &&
           check_key_applies(source, &entries[KEY_RESERVE], algorithm, TAKES_RESERVE) &&
           (!algorithm->align ||
            choose_algorithm(source, &entries[KEY_ALIGN], algorithm->name, row));
}

static bool is_too_fast(const struct limit *limit)
{
    return (uint128)limit->period_ns * MILLION * BUCKET_RATE_MAX_PER_NS < limit->count_micro;
}

struct limit limit_with_defaults(const struct algorithm *algorithm, struct limit limit)
{
    uint64_t one_period_milli = max_u64(limit.count_micro / THOUSAND, THOUSAND);
    bool queues = algorithm->takes & TAKES_QUEUE;

    limit.burst_milli = queues ? THOUSAND : algorithm->takes & TAKES_BURST ? one_period_milli : 0;
    limit.queue_milli = queues ? one_period_milli : 0;
    return limit;
}

bool limit_check(const struct source *source, const struct entry *entry,
                 const struct algorithm *algorithm, const struct limit *limit)
{
    if (limit->count_micro > algorithm->count_max * MILLION)
        return fail_entry(source, entry, "is too large for this %s; N can be at most %" PRIu64,
                          algorithm->name, algorithm->count_max);
    if (algorithm->takes & TAKES_BURST)
        return !is_too_fast(limit) ||
               fail_entry(source, entry, "is too fast; the maximum is 10000000000/s");
    return limit->count_micro % MILLION == 0 ||
           fail_entry(source, entry, "must have an integer N for %s; use a longer period",
                      algorithm->name);
}

static bool read_bucket(const struct source *source, const struct entry *entries,
                        const struct algorithm *algorithm, struct limit *limit)
{
    *limit = limit_with_defaults(algorithm, *limit);
    if (!entry_amount(source, &entries[KEY_BURST], algorithm->count_max, &limit->burst_milli) ||
        !entry_amount(source, &entries[KEY_QUEUE], algorithm->count_max, &limit->queue_milli))
        return false;
    if (limit->burst_milli == 0)
        return fail_entry(source, &entries[KEY_BURST],
                          "must be above 0, as it is the bucket's total capacity; to deny "
                          "everything, write limit = 0/s");
    return true;
}

/* Other algorithms take a week as 7 days. */
static bool read_calendar(const struct source *source, const struct entry *entries,
                          enum calendar_unit unit, struct policy *policy)
{
    const struct entry *zone = &entries[KEY_TIMEZONE];
    bool is_aligned = policy->algorithm == ALGORITHM_fixed_window;

    if (!is_aligned && unit >= CALENDAR_MONTH)
        return fail_entry(source, &entries[KEY_LIMIT],
                          "follows the calendar, which needs a fixed-window with align = clock; "
                          "change the algorithm, or write %s",
                          format_symbols(calendar_period_ns(unit)).text);
    if (zone->line != 0 && policy->limit.period_ns == NS_PER_DAY)
        unit = CALENDAR_DAY;
    if (is_aligned && unit)
        return entry_calendar(source, zone, unit, &policy->calendar);
    return zone->line == 0 ||
           fail_at(source, zone->line,
                   "only a fixed-window of a day, week, month or year with align = clock uses "
                   "timezone; remove it, or change the limit or the algorithm");
}

static bool read_limit(const struct source *source, const struct entry *entries,
                       struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct entry *entry = &entries[KEY_LIMIT];
    struct limit *limit = &policy->limit;
    enum calendar_unit unit = CALENDAR_NONE;

    limit->period_ns = DEFAULT_HOLD_NS;
    return (algorithm->takes & TAKES_HOLD ? entry_permits(source, entry, limit)
                                          : entry_rate(source, entry, limit, &unit)) &&
           entry_duration(source, &entries[KEY_HOLD], &limit->period_ns) &&
           limit_check(source, entry, algorithm, limit) &&
           read_calendar(source, entries, unit, policy) &&
           (!(algorithm->takes & TAKES_BURST) || read_bucket(source, entries, algorithm, limit));
}

static bool read_fair_share(const struct source *source, const struct entry *entries,
                            struct policy *policy)
{
    const struct algorithm *algorithm = algorithms[policy->algorithm];
    const struct entry *reserve = &entries[KEY_RESERVE], *burst = &entries[KEY_BURST];

    if (!(algorithm->takes & TAKES_RESERVE))
        return true;
    if (entries[KEY_BAN].line != 0)
        return fail_at(source, entries[KEY_BAN].line,
                       "fair-share does not use ban, as other keys can cause a denial; remove it");
    if (!read_reserve(source, reserve, algorithm, &policy->limit, &policy->reserve_milli))
        return false;

    if (policy->when_full != WHEN_FULL_EVICT)
        warn_entry(source, &entries[KEY_WHEN_FULL], "has no effect on a fair share; remove it");
    policy->when_full = WHEN_FULL_EVICT;
    if (algorithm->takes & TAKES_HOLD) {
        if (entries[KEY_KEYS].line != 0)
            warn_entry(source, &entries[KEY_KEYS],
                       "has no effect on a fair share in flight; remove it");
        policy->keys = algorithm->default_keys;
    } else if (policy->reserve_milli < RATE_RESERVE_ENOUGH_MILLI && policy->limit.count_micro > 0) {
        warn_entry(
            source,
            reserve->line ? reserve
            : burst->line ? burst
                          : &entries[KEY_LIMIT],
            "leaves too small a reserve to share the rate fairly; use a burst of at least 8, "
            "and a reserve of at least 2");
    }
    return true;
}

bool read_policy_section(struct ini *ini, const struct section *section, struct policy *policy,
                         enum flag *record_keys)
{
    const struct source *source = ini->source;
    enum flag dry_run = FLAG_UNSET;
    size_t when_full = WHEN_FULL_EVICT;
    struct entry entries[] = {
        [KEY_ALGORITHM] = {.key = "algorithm"}, [KEY_LIMIT] = {.key = "limit"},
        [KEY_BURST] = {.key = "burst"},         [KEY_QUEUE] = {.key = "queue"},
        [KEY_ALIGN] = {.key = "align"},         [KEY_KEYS] = {.key = "keys"},
        [KEY_HOLD] = {.key = "hold"},           [KEY_WHEN_FULL] = {.key = "when_full"},
        [KEY_DRY_RUN] = {.key = "dry_run"},     [KEY_RECORD_KEYS] = {.key = "record_keys"},
        [KEY_SCOPE] = {.key = "scope"},         [KEY_LEASE] = {.key = "lease"},
        [KEY_OVERDRAFT] = {.key = "overdraft"}, [KEY_ON_UNREACHABLE] = {.key = "on_unreachable"},
        [KEY_TIMEZONE] = {.key = "timezone"},   [KEY_BAN] = {.key = "ban"},
        [KEY_BAN_SCOPE] = {.key = "ban_scope"}, [KEY_RESERVE] = {.key = "reserve"},
        [KEY_MAX_WAIT] = {.key = "max_wait"},   [KEY_MAX_WAITERS] = {.key = "max_waiters"},
    };
    struct sharing_entries sharing = {&entries[KEY_LIMIT], &entries[KEY_SCOPE], &entries[KEY_LEASE],
                                      &entries[KEY_OVERDRAFT], &entries[KEY_ON_UNREACHABLE]};

    *policy = (struct policy){0};
    memcpy(policy->name, section->name.start, section->name.length);
    if (!ini_read_entries(ini, entries, COUNT_OF(entries)) ||
        !read_algorithm(source, entries, &policy->algorithm))
        return false;
    if (entries[KEY_LIMIT].line == 0)
        return fail_at(source, section->line, "policy %s has no limit; add one like limit = %s",
                       policy->name,
                       algorithms[policy->algorithm]->takes & TAKES_HOLD ? "10" : "10/s");

    policy->keys = algorithms[policy->algorithm]->default_keys;
    if (!read_limit(source, entries, policy) ||
        !read_ban_rule(source, &entries[KEY_BAN], &entries[KEY_BAN_SCOPE], &policy->ban) ||
        !read_wait_rule(source, &entries[KEY_MAX_WAIT], &entries[KEY_MAX_WAITERS], &policy->wait) ||
        !entry_count(source, &entries[KEY_KEYS], KEYS_MAX, &policy->keys) ||
        !entry_choose(source, &entries[KEY_WHEN_FULL], when_full_names, COUNT_OF(when_full_names),
                      &when_full) ||
        !entry_flag(source, &entries[KEY_DRY_RUN], &dry_run) ||
        !entry_flag(source, &entries[KEY_RECORD_KEYS], record_keys) ||
        !read_sharing(source, sharing, algorithms[policy->algorithm], &policy->limit,
                      &policy->sharing))
        return false;
    policy->when_full = (enum when_full)when_full;
    policy->dry_run = dry_run == FLAG_TRUE;
    if (policy->wait.max_wait_ns > 0 && policy->ban.step_count > 0)
        return fail_at(source, entries[KEY_MAX_WAIT].line,
                       "ban would refuse a request before it could wait; remove ban or max_wait");
    return read_fair_share(source, entries, policy);
}

/* "KEY=VALUE", for one of the entries from KEY_BURST to KEY_HOLD. */
static bool read_setting(const struct source *source, struct span setting, struct entry *entries)
{
    struct span value = setting, key = span_trim(span_cut(&value, '='));

    for (struct entry *entry = &entries[KEY_BURST]; entry <= &entries[KEY_HOLD]; entry++) {
        if (span_is(key, entry->key) && entry->line == 0) {
            *entry = (struct entry){entry->key, span_trim(value), 1};
            return true;
        }
    }
    return fail_at(source, 1,
                   "%s is unknown or repeated; use burst, queue, align or hold once each",
                   format_quoted(setting).text);
}

bool read_limit_only(const struct source *source, struct span algorithm, struct span limit,
                     struct span settings, struct policy *policy)
{
    struct entry entries[KEY_MAX_WAITERS + 1] = {
        [KEY_ALGORITHM] = {"algorithm", algorithm, algorithm.length > 0},
        [KEY_LIMIT] = {"limit", limit, 1},
        [KEY_BURST] = {.key = "burst"},
        [KEY_QUEUE] = {.key = "queue"},
        [KEY_ALIGN] = {.key = "align"},
        [KEY_HOLD] = {.key = "hold"},
    };

    *policy = (struct policy){0};
    while (settings.length > 0) {
        if (!read_setting(source, span_cut(&settings, ':'), entries))
            return false;
    }
    return read_algorithm(source, entries, &policy->algorithm) &&
           read_limit(source, entries, policy);
}

bool is_dynamic_name(struct span name)
{
    return name.length <= RATEMAP_NAME_MAX && span_find_any(name, ":/") < name.length &&
           span_is_made_of(name, "._-:/=");
}

bool policy_is_valid(const struct policy *policy)
{
    const struct limit *limit = &policy->limit;

    if (policy->algorithm >= ALGORITHM_COUNT)
        return false;

    uint64_t max = algorithms[policy->algorithm]->count_max;
    struct span name = {policy->name, strnlen(policy->name, sizeof policy->name)};
    return (is_dynamic_name(name) || (is_name(name) && !algorithms[policy->algorithm]->update)) &&
           (size_t)policy->when_full < COUNT_OF(when_full_names) && policy->keys >= 1 &&
           policy->keys <= KEYS_MAX && limit->period_ns >= PERIOD_MIN_NS &&
           limit->period_ns <= PERIOD_MAX_NS && limit->count_micro <= max * MILLION &&
           limit->burst_milli <= max * THOUSAND && limit->queue_milli <= max * THOUSAND &&
           !((algorithms[policy->algorithm]->takes & TAKES_BURST) && is_too_fast(limit)) &&
           (!policy->calendar ||
            (policy->algorithm == ALGORITHM_fixed_window &&
             limit->period_ns == calendar_period_ns((enum calendar_unit)policy->calendar->unit))) &&
           sharing_is_valid(&policy->sharing, algorithms[policy->algorithm], limit);
}
