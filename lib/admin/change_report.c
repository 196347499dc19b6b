#include "admin/change_report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "algorithm/registry.h"
#include "config/quantity.h"
#include "config/summary.h"
#include "region/catalog_routes.h"
#include "region/extension_plan.h"

/* A line of text whose clauses are joined by semicolons. */
struct clauses {
    char text[768];
};

PRINTF_LIKE(2, 3) static void add_clause(struct clauses *clauses, const char *format, ...)
{
    size_t used = strlen(clauses->text);
    va_list arguments;

    if (used > 0 && used + sizeof "; " < sizeof clauses->text)
        used += (size_t)snprintf(clauses->text + used, sizeof "; ", "; ");
    va_start(arguments, format);
    vsnprintf(clauses->text + used, sizeof clauses->text - used, format, arguments);
    va_end(arguments);
}

static void add_if_changed(struct clauses *clauses, const char *key, const char *was,
                           const char *is)
{
    if (strcmp(was, is) != 0)
        add_clause(clauses, "%s %s -> %s", key, was, is);
}

static void add_if_toggled(struct clauses *clauses, const char *key, bool was, bool is)
{
    add_if_changed(clauses, key, was ? "true" : "false", is ? "true" : "false");
}

static void add_if_resized(struct clauses *clauses, const char *key, uint64_t was, uint64_t is)
{
    if (was != is)
        add_clause(clauses, "%s %" PRIu64 " -> %" PRIu64, key, was, is);
}

static bool has_same_limit(const struct policy *was, const struct policy *is)
{
    return was->algorithm == is->algorithm && calendars_are_equal(was->calendar, is->calendar) &&
           memcmp(&was->limit, &is->limit, sizeof is->limit) == 0;
}

static void compare_sharing(struct clauses *clauses, const struct sharing *was,
                            const struct sharing *is)
{
    add_if_changed(clauses, "lease", format_lease(was).text, format_lease(is).text);
    add_if_changed(clauses, "overdraft", format_decimal(was->overdraft_milli, THOUSAND).text,
                   format_decimal(is->overdraft_milli, THOUSAND).text);
    add_if_changed(clauses, "on_unreachable", fallback_names[was->fallback],
                   fallback_names[is->fallback]);
}

static struct formatted format_max_wait(const struct wait_rule *wait)
{
    return wait->max_wait_ns ? format_symbols(wait->max_wait_ns) : (struct formatted){"none"};
}

static struct clauses compare_policies(const struct policy *was, const struct policy *is)
{
    struct clauses clauses = {""};

    add_if_changed(&clauses, "algorithm", algorithms[was->algorithm]->name,
                   algorithms[is->algorithm]->name);
    if (was->calendar && is->calendar && !calendars_are_equal(was->calendar, is->calendar) &&
        strcmp(format_limit(was).text, format_limit(is).text) == 0)
        add_clause(&clauses, "the rules of %s, from tzdata", is->calendar->zone_name);
    else if (!has_same_limit(was, is))
        add_clause(&clauses, "%s -> %s", format_limit(was).text, format_limit(is).text);
    add_if_changed(&clauses, "reserve", format_decimal(was->reserve_milli, THOUSAND).text,
                   format_decimal(is->reserve_milli, THOUSAND).text);
    add_if_changed(&clauses, "max_wait", format_max_wait(&was->wait).text,
                   format_max_wait(&is->wait).text);
    add_if_resized(&clauses, "max_waiters", was->wait.max_waiters, is->wait.max_waiters);
    if (was->algorithm != ALGORITHM_fair_pool && is->algorithm != ALGORITHM_fair_pool)
        add_if_resized(&clauses, "keys", was->keys, is->keys);
    add_if_changed(&clauses, "when_full", when_full_names[was->when_full],
                   when_full_names[is->when_full]);
    add_if_toggled(&clauses, "dry_run", was->dry_run, is->dry_run);
    add_if_toggled(&clauses, "record_keys", was->record_keys, is->record_keys);
    add_if_changed(&clauses, "ban", was->ban.step_count ? format_ban_steps(&was->ban).text : "none",
                   is->ban.step_count ? format_ban_steps(&is->ban).text : "none");
    add_if_changed(&clauses, "ban_scope", ban_scope_names[was->ban.scope],
                   ban_scope_names[is->ban.scope]);
    add_if_changed(&clauses, "scope", scope_name(&was->sharing), scope_name(&is->sharing));
    if (sharing_is_cluster(&was->sharing) && sharing_is_cluster(&is->sharing))
        compare_sharing(&clauses, &was->sharing, &is->sharing);
    return clauses;
}

/* A bucket's state is a single amount, and cells store their own times, so both migrate exactly.
 * Windows of different lengths do not line up. */
static bool migrates_exactly(const struct policy *was, const struct policy *is)
{
    const struct algorithm *old = algorithms[was->algorithm], *new = algorithms[is->algorithm];

    if (old->takes & new->takes & TAKES_BURST)
        return true;
    return old == new && (new->copy || (new->takes &TAKES_HOLD) ||
                          (was->limit.period_ns == is->limit.period_ns &&
                           calendars_are_equal(was->calendar, is->calendar)));
}

/* A fair share's total has no counterpart in another algorithm, or in its own other form. */
static struct clauses describe_new_total(const struct policy *was, const struct policy *is)
{
    const struct algorithm *old = algorithms[was->algorithm], *new = algorithms[is->algorithm];
    struct clauses clauses = {""};

    add_clause(&clauses, new->takes &TAKES_RESERVE ? "the total starts unused"
                         : old->takes &TAKES_HOLD  ? "each key starts unused"
                                                   : "each key's recent use is charged now");
    if (old->takes & TAKES_HOLD)
        add_clause(&clauses, "permits that are held can no longer be released");
    if ((old->takes ^ new->takes) & TAKES_RESERVE)
        add_clause(&clauses, "%s are kept, but have no effect",
                   old->takes & TAKES_RESERVE ? "weights" : "overrides of the limit and credits");
    return clauses;
}

static struct clauses describe_migration(const struct policy *was, const struct policy *is)
{
    struct clauses clauses = {""};

    if (sharing_is_cluster(&was->sharing) != sharing_is_cluster(&is->sharing))
        return (struct clauses){"usage is not transferred between the host and Redis"};
    if (has_same_limit(was, is) && was->keys == is->keys)
        return clauses;
    if (was->algorithm != is->algorithm &&
        ((algorithms[was->algorithm]->takes | algorithms[is->algorithm]->takes) & TAKES_RESERVE))
        return describe_new_total(was, is);
    add_clause(&clauses, migrates_exactly(was, is)
                             ? "each key's usage is preserved"
                             : "each key's usage is preserved as if charged now");
    if (algorithms[was->algorithm]->permits && !algorithms[is->algorithm]->permits)
        add_clause(&clauses, "permits that are held can no longer be released");
    if (is->keys < was->keys)
        add_clause(&clauses,
                   "if more than %" PRIu64 " keys are live, the least used may be evicted",
                   is->keys);
    return clauses;
}

static void report(const ratemap_apply_options *options, ratemap_change change)
{
    const char *section = change.route ? change.route : change.descriptor;
    char subject[sizeof "descriptor " + RATEMAP_NAME_MAX];

    change.subject = change.policy ? change.policy : "settings";
    if (section) {
        snprintf(subject, sizeof subject, "%s %s", route_kind(!change.route), section);
        change.subject = subject;
    }
    options->report(&change, options->context);
}

void settings_report(const ratemap_apply_options *options, const char *summary)
{
    if (options->report && summary[0])
        report(options, (ratemap_change){"changed", .summary = summary, .usage = ""});
}

static void report_policy(const ratemap_apply_options *options, const char *action,
                          const struct catalog *catalog, const struct catalog_entry *entry)
{
    struct policy policy = entry_configured_policy(catalog, entry);
    struct clauses summary = {""}, limit;

    summarize_policy(limit.text, sizeof limit.text, &policy);
    add_clause(&summary, "%s%s%s", limit.text,
               sharing_is_cluster(&policy.sharing) ? ", for the whole cluster" : "",
               policy.dry_run ? " (dry run)" : "");
    report(options, (ratemap_change){action, entry->name, summary.text, "", .route = NULL});
}

static void report_changed(const ratemap_apply_options *options, struct policy was,
                           struct policy is)
{
    struct clauses summary = compare_policies(&was, &is), usage = describe_migration(&was, &is);

    if (summary.text[0])
        report(options,
               (ratemap_change){"changed", is.name, summary.text, usage.text, .route = NULL});
}

static void compare_redis(struct clauses *clauses, const struct catalog *was,
                          const struct catalog *is)
{
    if (!was->redis_checksum || !is->redis_checksum) {
        if (was->redis_checksum != is->redis_checksum)
            add_clause(clauses, "[redis] %s", is->redis_checksum ? "added" : "removed");
        return;
    }
    if (was->redis_checksum != is->redis_checksum)
        add_clause(clauses, "Redis connection settings or prefix");
    add_if_changed(clauses, "timeout", format_duration(was->timeout_ns).text,
                   format_duration(is->timeout_ns).text);
    add_if_resized(clauses, "hosts", was->hosts, is->hosts);
}

static struct formatted format_proxies(const struct catalog *catalog)
{
    struct formatted formatted;

    summarize_lines(formatted.text, sizeof formatted.text,
                    catalog_proxies(catalog)[0] ? catalog_proxies(catalog) : "none");
    return formatted;
}

/* Compares only the routes that both catalogs have. */
static bool has_reordered_routes(const struct catalog *was, const struct catalog *is)
{
    const struct catalog_route *last = NULL;

    for (uint32_t i = 0; i < is->route_count; i++) {
        const struct catalog_route *route = &catalog_routes(is)[i];
        const struct catalog_route *old =
            catalog_find_route(was, route->name, route->is_descriptor);
        if (old && last && old < last)
            return true;
        last = old ? old : last;
    }
    return false;
}

/* Reports the routes that `other` lacks and, with `reports_changes`, those that differ in it. */
static void report_routes(const ratemap_apply_options *options, const char *action,
                          const struct catalog *catalog, const struct catalog *other,
                          bool reports_changes)
{
    for (uint32_t i = 0; i < catalog->route_count; i++) {
        const struct catalog_route *route = &catalog_routes(catalog)[i];
        const struct catalog_route *match =
            other ? catalog_find_route(other, route->name, route->is_descriptor) : NULL;
        const char *text = catalog_text(catalog, route->text_offset);
        struct clauses summary;

        if (match &&
            (!reports_changes || strcmp(text, catalog_text(other, match->text_offset)) == 0))
            continue;
        summarize_lines(summary.text, sizeof summary.text, text);
        report(options, (ratemap_change){match ? "changed" : action, NULL, summary.text, "",
                                         route->is_descriptor ? NULL : route->name,
                                         .descriptor = route->is_descriptor ? route->name : NULL});
    }
}

static void compare_sizes(struct clauses *clauses, const char *key, enum extension_type type,
                          const struct catalog *was, const struct catalog *is)
{
    const struct stored_size *old = extension_payload(was, type, NULL, 0),
                             *new = extension_payload(is, type, NULL, 0);

    if (new)
        add_if_resized(clauses, key, old ? old->count : 0, new->count);
}

static void compare_capacities(struct clauses *clauses, const struct catalog *was,
                               const struct catalog *is)
{
    const struct stored_records *old = extension_payload(was, EXTENSION_RECORDS, NULL, 0),
                                *new = extension_payload(is, EXTENSION_RECORDS, NULL, 0);

    if (new) {
        add_if_resized(clauses, "max_records", old ? old->max_records : 0, new->max_records);
        add_if_resized(clauses, "max_auto_bans", old ? old->max_auto_bans : 0, new->max_auto_bans);
    }
    compare_sizes(clauses, "denial_log", EXTENSION_DENIAL_LOG, was, is);
    add_if_resized(clauses, "dynamic_keys", catalog_dynamic_settings(was).keys,
                   catalog_dynamic_settings(is).keys);
    add_if_resized(clauses, "max_dynamic_policies", catalog_dynamic_settings(was).max_policies,
                   catalog_dynamic_settings(is).max_policies);
    if (catalog_issues_permits(was))
        compare_sizes(clauses, "max_owned_permits", EXTENSION_OWNERS, was, is);
}

static const char *or_default(const char *text, const char *default_text)
{
    return text[0] ? text : default_text;
}

static void compare_http_options(struct clauses *clauses, const struct http_options *was,
                                 const struct http_options *is)
{
    add_if_changed(clauses, "client_ip_header",
                   or_default(was->client_ip_header, "x-forwarded-for"),
                   or_default(is->client_ip_header, "x-forwarded-for"));
    add_if_toggled(clauses, "loose_paths", was->has_loose_paths, is->has_loose_paths);
    add_if_changed(clauses, "body", refusal_body_names[was->refusal_body],
                   refusal_body_names[is->refusal_body]);
    add_if_changed(clauses, "cors", or_default(was->cors, "none"), or_default(is->cors, "none"));
}

static void report_settings(const ratemap_apply_options *options, const struct catalog *was,
                            const struct catalog *is)
{
    struct clauses summary = {""};

    add_if_changed(&summary, "clock", clock_choice_names[was->clock],
                   clock_choice_names[is->clock]);
    add_if_changed(&summary, "headers", header_set_names[was->headers],
                   header_set_names[is->headers]);
    add_if_resized(&summary, "ipv6_prefix", was->ipv6_prefix, is->ipv6_prefix);
    if (strcmp(catalog_proxies(was), catalog_proxies(is)) != 0)
        add_clause(&summary, "trusted_proxies %s -> %s", format_proxies(was).text,
                   format_proxies(is).text);
    compare_http_options(&summary, catalog_http_options(was), catalog_http_options(is));
    if (has_reordered_routes(was, is))
        add_clause(&summary, "route order");
    compare_capacities(&summary, was, is);
    compare_redis(&summary, was, is);
    settings_report(options, summary.text);
}

static void report_catalogs(const ratemap_apply_options *options, const struct catalog *before,
                            const struct catalog *after)
{
    for (uint64_t i = 0; i < after->count; i++) {
        const struct catalog_entry *new = &after->entries[i];
        const struct catalog_entry *old = before ? catalog_find(before, new->name) : NULL;
        if (old)
            report_changed(options, entry_configured_policy(before, old),
                           entry_configured_policy(after, new));
        else
            report_policy(options, "added", after, new);
    }
    report_routes(options, "added", after, before, true);
    if (!before)
        return;
    report_routes(options, "removed", before, after, false);
    for (uint64_t i = 0; i < before->count; i++) {
        if (!catalog_find(after, before->entries[i].name))
            report_policy(options, "removed", before, &before->entries[i]);
    }
    report_settings(options, before, after);
}

void changes_report(const ratemap_apply_options *options, const struct reconfiguration *change)
{
    struct clauses summary = {""};

    if (!options->report)
        return;
    if (change->after.catalog)
        report_catalogs(options, change->before.catalog, change->after.catalog);
    add_if_changed(&summary, "reconfigure", reconfigure_names[change->was_apply_only],
                   reconfigure_names[change->is_apply_only]);
    settings_report(options, summary.text);
}

void change_log_add(const ratemap_change *change, void *context)
{
    const struct change_log *log = context;

    messages_add(log->lines, "%s: %s %s: %s", format_path(log->source_name).text, change->action,
                 change->subject, change->summary);
}
