#include "replay/report_format.h"

#include <inttypes.h>
#include <stdio.h>

#include "replay/required_limit.h"

struct number_text format_count(uint64_t count)
{
    struct number_text shown;
    char digits[24], *to = shown.text;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);

    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    *to = '\0';
    return shown;
}

struct number_text format_share(uint64_t part, uint64_t whole)
{
    struct number_text shown;

    if (part == 0 || part == whole)
        return part == 0 ? (struct number_text){"0%"} : (struct number_text){"100%"};

    double percent = 100 * (double)part / (double)whole;
    if (percent < 0.05 || percent >= 99.95)
        return percent < 1 ? (struct number_text){"<0.1%"} : (struct number_text){">99.9%"};
    snprintf(shown.text, sizeof shown.text, "%.1f%%", percent);
    return shown;
}

struct number_text format_period(int64_t ns)
{
    static const struct {
        int64_t ns;
        const char *symbol;
    } units[] = {{86400 * NS_PER_SECOND, "d"},
                 {3600 * NS_PER_SECOND, "h"},
                 {60 * NS_PER_SECOND, "m"},
                 {NS_PER_SECOND, "s"},
                 {NS_PER_MS, "ms"}};
    struct number_text shown;

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (ns % units[i].ns == 0) {
            snprintf(shown.text, sizeof shown.text, "%" PRId64 "%s", ns / units[i].ns,
                     units[i].symbol);
            return shown;
        }
    }
    snprintf(shown.text, sizeof shown.text, "%.24ss", format_seconds(ns).text);
    return shown;
}

struct phrase format_limit(const struct tried_policy *policy, uint64_t n)
{
    struct number_text period = format_period(policy->info.period_ns);
    bool is_one_unit = period.text[0] == '1' && period.text[1] >= 'a';
    struct phrase shown;

    snprintf(shown.text, sizeof shown.text, "%" PRIu64 "/%s", n, period.text + is_one_unit);
    return shown;
}

struct phrase format_need(const struct tried_policy *policy, const struct client *client)
{
    const char *room = demand_room_name(policy);
    struct phrase shown;

    if (client->needs != NO_LIMIT)
        return format_limit(policy, client->needs);
    snprintf(shown.text, sizeof shown.text, "%s%s", room ? "larger " : "out of range",
             room ? room : "");
    return shown;
}

struct phrase format_sparing(const struct tried_policy *policy, size_t share)
{
    struct sparing sparing = policy->sparing[share];
    const char *room = demand_room_name(policy);
    struct phrase shown = {"no limit is high enough"};
    size_t used = 0, size = sizeof shown.text;

    if (sparing.limit != NO_LIMIT) {
        used = (size_t)snprintf(shown.text, size, "limit = %.64s",
                                format_limit(policy, sparing.limit).text);
        if (demand_room_follows(policy) && sparing.limit > 0)
            used += (size_t)snprintf(shown.text + used, size - used, " with %s = %" PRIu64, room,
                                     sparing.limit);
    }
    if (sparing.room != NO_LIMIT)
        snprintf(shown.text + used, size - used, "%s%s = %" PRIu64 "%s", used ? ", or " : "", room,
                 sparing.room, used ? " at the current limit" : " (a higher limit is not enough)");
    return shown;
}

struct phrase format_policy(const struct tried_policy *policy)
{
    struct phrase shown;

    snprintf(shown.text, sizeof shown.text, "%.20s, %s%s", policy->info.algorithm,
             policy->info.summary, policy->info.dry_run ? "; dry_run ignored" : "");
    return shown;
}
