#include "admin/change_report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "algorithm/registry.h"
#include "config/quantity.h"
#include "config/summary.h"
#include "region/catalog_routes.h"

/* Clauses, joined by semicolons. */
struct sentence {
    char text[768];
};

PRINTF_LIKE(2, 3) static void say(struct sentence *sentence, const char *format, ...)
{
    size_t used = strlen(sentence->text);
    va_list arguments;

    if (used > 0 && used + sizeof "; " < sizeof sentence->text)
        used += (size_t)snprintf(sentence->text + used, sizeof "; ", "; ");
    va_start(arguments, format);
    vsnprintf(sentence->text + used, sizeof sentence->text - used, format, arguments);
    va_end(arguments);
}

static void say_if_changed(struct sentence *sentence, const char *key, const char *was,
                           const char *is)
{
    if (strcmp(was, is) != 0)
        say(sentence, "%s %s -> %s", key, was, is);
}

static const char *show_flag(bool flag)
{
    return flag ? "true" : "false";
}

static bool has_same_limit(const struct policy *was, const struct policy *is)
{
    return was->algorithm == is->algorithm &&
           memcmp(&was->limit, &is->limit, sizeof is->limit) == 0;
}

static void compare_sharing(struct sentence *sentence, const struct sharing *was,
                            const struct sharing *is)
{
    say_if_changed(sentence, "lease", format_lease(was).text, format_lease(is).text);
    say_if_changed(sentence, "overdraft", format_decimal(was->overdraft_milli, THOUSAND).text,
                   format_decimal(is->overdraft_milli, THOUSAND).text);
    say_if_changed(sentence, "on_unreachable", fallback_names[was->fallback],
                   fallback_names[is->fallback]);
}

static struct sentence compare(const struct policy *was, const struct policy *is)
{
    struct sentence sentence = {""};

    say_if_changed(&sentence, "algorithm", algorithms[was->algorithm]->name,
                   algorithms[is->algorithm]->name);
    if (!has_same_limit(was, is))
        say(&sentence, "%s -> %s", format_limit(was).text, format_limit(is).text);
    if (was->keys != is->keys)
        say(&sentence, "keys %" PRIu64 " -> %" PRIu64, was->keys, is->keys);
    say_if_changed(&sentence, "when_full", when_full_names[was->when_full],
                   when_full_names[is->when_full]);
    say_if_changed(&sentence, "dry_run", show_flag(was->dry_run), show_flag(is->dry_run));
    say_if_changed(&sentence, "record_keys", show_flag(was->record_keys),
                   show_flag(is->record_keys));
    say_if_changed(&sentence, "scope", scope_name(&was->sharing), scope_name(&is->sharing));
    if (sharing_is_cluster(&was->sharing) && sharing_is_cluster(&is->sharing))
        compare_sharing(&sentence, &was->sharing, &is->sharing);
    return sentence;
}

/* A bucket's state is one amount, and cells hold their own times; but windows of two lengths do not
 * line up. */
static bool carries_as_it_is(const struct policy *was, const struct policy *is)
{
    const struct algorithm *old = algorithms[was->algorithm], *new = algorithms[is->algorithm];

    if (old->takes & new->takes & TAKES_BURST)
        return true;
    return old == new && (new->copy || was->limit.period_ns == is->limit.period_ns);
}

static struct sentence explain_move(const struct policy *was, const struct policy *is)
{
    struct sentence sentence = {""};

    if (sharing_is_cluster(&was->sharing) != sharing_is_cluster(&is->sharing))
        return (struct sentence){"usage is not transferred between the host and Redis"};
    if (has_same_limit(was, is) && was->keys == is->keys)
        return sentence;
    say(&sentence, carries_as_it_is(was, is) ? "each key's usage is preserved"
                                             : "each key's usage is preserved as if charged now");
    if (algorithms[was->algorithm]->permits && !algorithms[is->algorithm]->permits)
        say(&sentence, "permits that are held can no longer be released");
    if (is->keys < was->keys)
        say(&sentence, "if more than %" PRIu64 " keys are live, the least used may be evicted",
            is->keys);
    return sentence;
}

static void report_whole(struct reporter reporter, const char *action,
                         const struct catalog_entry *entry)
{
    struct policy policy = entry_policy(entry, entry_configured_table(entry));
    struct sentence summary = {""};

    say(&summary, "%s%s%s", format_limit(&policy).text,
        sharing_is_cluster(&policy.sharing) ? ", for the whole cluster" : "",
        policy.dry_run ? " (dry run)" : "");
    reporter.report(&(ratemap_change){action, entry->name, summary.text, "", NULL},
                    reporter.context);
}

static void report_changed(struct reporter reporter, const struct catalog_entry *old,
                           const struct catalog_entry *new)
{
    struct policy was = entry_policy(old, entry_configured_table(old)),
                  is = entry_policy(new, entry_configured_table(new));
    struct sentence summary = compare(&was, &is), usage = explain_move(&was, &is);

    if (summary.text[0])
        reporter.report(&(ratemap_change){"changed", new->name, summary.text, usage.text, NULL},
                        reporter.context);
}

static void compare_redis(struct sentence *sentence, const struct catalog *was,
                          const struct catalog *is)
{
    if (!was->redis_checksum || !is->redis_checksum) {
        if (was->redis_checksum != is->redis_checksum)
            say(sentence, "[redis] %s", is->redis_checksum ? "added" : "removed");
        return;
    }
    if (was->redis_checksum != is->redis_checksum)
        say(sentence, "Redis connection settings or prefix");
    say_if_changed(sentence, "timeout", format_duration(was->timeout_ns).text,
                   format_duration(is->timeout_ns).text);
    if (was->hosts != is->hosts)
        say(sentence, "hosts %u -> %u", was->hosts, is->hosts);
}

static struct formatted show_proxies(const struct catalog *catalog)
{
    struct formatted shown;

    summarize_lines(shown.text, sizeof shown.text,
                    catalog_proxies(catalog)[0] ? catalog_proxies(catalog) : "none");
    return shown;
}

/* Among the routes that both have. */
static bool has_other_order(const struct catalog *was, const struct catalog *is)
{
    const struct catalog_route *last = NULL;

    for (uint32_t i = 0; i < is->route_count; i++) {
        const struct catalog_route *old = catalog_find_route(was, catalog_routes(is)[i].name);
        if (old && last && old < last)
            return true;
        last = old ? old : last;
    }
    return false;
}

/* Those of `catalog` that `other` lacks, or with `tells_changed` has otherwise. */
static void report_routes(struct reporter reporter, const char *action,
                          const struct catalog *catalog, const struct catalog *other,
                          bool tells_changed)
{
    for (uint32_t i = 0; i < catalog->route_count; i++) {
        const struct catalog_route *route = &catalog_routes(catalog)[i];
        const struct catalog_route *twin = other ? catalog_find_route(other, route->name) : NULL;
        const char *text = catalog_text(catalog, route->text_offset);
        struct sentence summary;

        if (twin && (!tells_changed || strcmp(text, catalog_text(other, twin->text_offset)) == 0))
            continue;
        summarize_lines(summary.text, sizeof summary.text, text);
        reporter.report(
            &(ratemap_change){twin ? "changed" : action, NULL, summary.text, "", route->name},
            reporter.context);
    }
}

static void report_settings(struct reporter reporter, const struct catalog *was,
                            const struct catalog *is)
{
    struct sentence summary = {""};

    say_if_changed(&summary, "clock", clock_choice_names[was->clock],
                   clock_choice_names[is->clock]);
    say_if_changed(&summary, "headers", header_set_names[was->headers],
                   header_set_names[is->headers]);
    if (was->ipv6_prefix != is->ipv6_prefix)
        say(&summary, "ipv6_prefix %u -> %u", was->ipv6_prefix, is->ipv6_prefix);
    if (strcmp(catalog_proxies(was), catalog_proxies(is)) != 0)
        say(&summary, "trusted_proxies %s -> %s", show_proxies(was).text, show_proxies(is).text);
    if (has_other_order(was, is))
        say(&summary, "route order");
    compare_redis(&summary, was, is);
    if (summary.text[0])
        reporter.report(&(ratemap_change){"changed", NULL, summary.text, "", NULL},
                        reporter.context);
}

void changes_report(struct reporter reporter, const struct catalog *before,
                    const struct catalog *after)
{
    if (!reporter.report)
        return;

    for (uint64_t i = 0; i < after->count; i++) {
        const struct catalog_entry *new = &after->entries[i];
        const struct catalog_entry *old = before ? catalog_find(before, new->name) : NULL;
        if (old)
            report_changed(reporter, old, new);
        else
            report_whole(reporter, "added", new);
    }
    report_routes(reporter, "added", after, before, true);
    if (!before)
        return;
    report_routes(reporter, "removed", before, after, false);
    for (uint64_t i = 0; i < before->count; i++) {
        if (!catalog_find(after, before->entries[i].name))
            report_whole(reporter, "removed", &before->entries[i]);
    }
    report_settings(reporter, before, after);
}
