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

struct number_text format_percent(uint64_t part, uint64_t whole)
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

struct report_text format_limit(const struct replay_policy *policy, uint64_t n)
{
    struct number_text period = format_period_ns(policy->info.period_ns);
    const char *calendar = policy->info.calendar;
    bool is_named = calendar && strcmp(calendar, "day") != 0;
    bool is_one_unit = period.text[0] == '1' && period.text[1] >= 'a';
    struct report_text shown;

    if (policy->info.is_in_flight)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64, n);
    else
        snprintf(shown.text, sizeof shown.text, "%" PRIu64 "/%s", n,
                 is_named ? calendar : period.text + is_one_unit);
    return shown;
}

struct report_text format_required_limit(const struct replay_policy *policy,
                                         const struct client *client)
{
    const char *size_key = bucket_size_key(policy);
    struct report_text shown;

    if (!policy_has_recommendations(policy))
        return (struct report_text){"-"};
    if (client->required_limit != NO_LIMIT)
        return format_limit(policy, client->required_limit);
    snprintf(shown.text, sizeof shown.text, "%s%s", size_key ? "larger " : "out of range",
             size_key ? size_key : "");
    return shown;
}

struct report_text format_recommendation(const struct replay_policy *policy, size_t percentile)
{
    uint64_t limit = policy->recommended[SETTING_LIMIT][percentile].amount;
    uint64_t bucket_size = policy->recommended[SETTING_SIZE][percentile].amount;
    const char *size_key = bucket_size_key(policy);
    struct report_text shown = {"no limit is high enough"};
    size_t used = 0, size = sizeof shown.text;

    if (limit != NO_LIMIT) {
        used =
            (size_t)snprintf(shown.text, size, "limit = %.64s", format_limit(policy, limit).text);
        if (bucket_size_tracks_limit(policy) && limit > 0)
            used += (size_t)snprintf(shown.text + used, size - used, " with %s = %" PRIu64,
                                     size_key, limit);
    }
    if (bucket_size != NO_LIMIT)
        snprintf(shown.text + used, size - used, "%s%s = %" PRIu64 "%s", used ? ", or " : "",
                 size_key, bucket_size,
                 used ? " at the current limit" : " (a higher limit is not enough)");
    return shown;
}

struct report_text format_denials(struct impact impact, uint64_t clients)
{
    struct report_text shown;

    snprintf(
        shown.text, sizeof shown.text, "%s of requests (%s of %s) and %s of clients (%s of %s)",
        format_percent(impact.denied, impact.requests).text, format_count(impact.denied).text,
        format_count(impact.requests).text, format_percent(impact.clients_affected, clients).text,
        format_count(impact.clients_affected).text, format_count(clients).text);
    return shown;
}

struct report_text format_impact(const struct replay_policy *policy, enum setting_kind kind,
                                 size_t percentile)
{
    struct recommendation recommended = policy->recommended[kind][percentile];
    const char *name = kind == SETTING_LIMIT ? "limit" : bucket_size_key(policy);
    struct report_text shown = {""};

    if (recommended.impact.is_known)
        snprintf(shown.text, sizeof shown.text, "that %s would deny %.280s", name,
                 format_denials(recommended.impact, policy->clients).text);
    else if (recommended.amount != NO_LIMIT)
        snprintf(shown.text, sizeof shown.text, "that %s is more than the algorithm allows", name);
    return shown;
}

struct report_text format_policy(const struct replay_policy *policy)
{
    struct report_text shown;

    snprintf(shown.text, sizeof shown.text, "%.20s, %s%s", policy->info.algorithm,
             policy->info.summary, policy->info.dry_run ? "; dry_run ignored" : "");
    return shown;
}
