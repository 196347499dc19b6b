#include "replay/report_html.h"

#include <errno.h>
#include <sys/stat.h>

#include "output.h"
#include "replay/report_charts.h"
#include "replay/report_css.h"
#include "replay/timestamp.h"

#define DOCTYPE         "<!DOCTYPE html>"
#define CLIENTS_SHOWN   25
#define LOGS_SHOWN      4
#define KEY_BYTES_SHOWN 200

/* Also applies the terminal escapes, because a bidi override misleads in a browser too. */
static void write_html_bytes(FILE *file, const char *bytes, size_t length)
{
    for (size_t start = 0, at = 0; at <= length; at++) {
        if (at < length && !(bytes[at] && strchr("<>&\"'", bytes[at])))
            continue;
        write_escaped(file, bytes + start, at - start);
        if (at < length)
            fprintf(file, "&#%d;", bytes[at]);
        start = at + 1;
    }
}

static void write_html_text(FILE *file, const char *text)
{
    write_html_bytes(file, text, strlen(text));
}

static void write_head(FILE *file)
{
    fputs(DOCTYPE "\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                  "<title>ratemap replay</title>\n<style>\n",
          file);
    fputs(report_css, file);
    fputs("</style></head><body>\n", file);
}

static void write_heading(FILE *file, const struct report *report, char *const *logs,
                          size_t log_count)
{
    struct counts all = report->simulation->counts;

    fputs("<h1>", file);
    write_html_text(file, all.denied > 0 ? format_percent(all.denied, all.requests).text : "None");
    fputs(" of the requests would have been denied</h1>\n<p>ratemap replay of ", file);
    for (size_t i = 0; i < log_count && i < LOGS_SHOWN; i++) {
        write_html_text(file, strcmp(logs[i], "-") == 0 ? "standard input" : basename(logs[i]));
        fputs(", ", file);
    }
    if (log_count > LOGS_SHOWN)
        fprintf(file, "and %zu more, ", log_count - LOGS_SHOWN);
    fprintf(file, "from %s to %s UTC</p>\n",
            timestamp_format(report->first_ns, TIMESTAMP_FULL).text,
            timestamp_format(report->last_ns, TIMESTAMP_FULL).text);
}

static void write_tile(FILE *file, const char *name, uint64_t count, bool is_bad)
{
    fprintf(file, "<div><dt>%s</dt><dd%s>%s</dd></div>\n", name,
            is_bad && count > 0 ? " class=\"bad\"" : "", format_count(count).text);
}

static void write_overview(FILE *file, const struct report *report)
{
    const struct traffic *traffic = report->traffic;

    fputs("<dl class=\"tiles\">\n", file);
    write_tile(file, "Requests", report->simulation->counts.requests, false);
    write_tile(file, "Denied", report->simulation->counts.denied, true);
    if (traffic->has_client_bans)
        write_tile(file, "Denied by an address's ban",
                   traffic->policies[traffic->policy_count - 1].counts.denied, true);
    write_tile(file, "Affected clients", report->affected_count, true);
    write_tile(file, "Lines skipped", report->skipped, false);
    fputs("</dl>\n", file);

    for (size_t i = 0; i < report->note_count; i++) {
        fputs("<p class=\"note\"><b>Note:</b> ", file);
        write_html_text(file, report->notes[i].text);
        fputs(".</p>\n", file);
    }
}

static void write_timeline(FILE *file, const struct simulation *simulation)
{
    fprintf(file,
            "<section><h2>Requests over time</h2>\n<figure><figcaption><i "
            "class=\"allowed\"></i>Allowed and "
            "<i class=\"denied\"></i>denied requests per %s</figcaption>",
            format_period_ns(simulation->step_ns).text);
    chart_timeline(file, simulation, false);
    if (simulation->counts.denied > 0) {
        fputs("</figure><figure><figcaption>Denied requests only</figcaption>", file);
        chart_timeline(file, simulation, true);
    }
    fputs("</figure></section>\n", file);
}

static void write_fraction(FILE *file, const char *name, uint64_t part, uint64_t whole)
{
    fprintf(file, "<dt>%s</dt><dd><b>%s</b> of %s (", name, format_count(part).text,
            format_count(whole).text);
    write_html_text(file, format_percent(part, whole).text);
    fputs(")</dd>\n", file);
}

static void write_recommendation(FILE *file, const struct replay_policy *policy, size_t percentile)
{
    fprintf(file,
            "<dt><i class=\"share%zu\"></i>Recommended limit (%u%% of clients unaffected)</dt>"
            "<dd><code>%s</code>",
            percentile, unaffected_percents[percentile],
            format_recommendation(policy, percentile).text);
    for (enum setting_kind kind = 0; kind < SETTING_COUNT; kind++) {
        struct report_text impact = format_impact(policy, kind, percentile);
        if (impact.text[0]) {
            fputs("<br>", file);
            write_html_text(file, impact.text);
        }
    }
    fputs("</dd>\n", file);
}

static void write_policy(FILE *file, const struct replay_policy *policy)
{
    fprintf(file, "<section><h2>Policy %s</h2><p>", policy->name);
    write_html_text(file, format_policy(policy).text);
    fputs("</p>\n<div class=\"policy\"><dl>\n", file);

    write_fraction(file, "Requests denied", policy->counts.denied, policy->counts.requests);
    if (policy->counts.delayed > 0)
        write_fraction(file, "Requests delayed", policy->counts.delayed, policy->counts.requests);
    write_fraction(file, "Affected clients", policy->clients_affected, policy->clients);
    if (policy->info.ban_scope)
        fprintf(file, "<dt>Bans started</dt><dd><b>%s</b></dd>\n",
                format_count(policy->bans_started).text);
    if (!policy_has_recommendations(policy)) {
        fputs("</dl></div></section>\n", file);
        return;
    }
    for (size_t i = 0; i < PERCENTILE_COUNT; i++)
        write_recommendation(file, policy, i);

    fputs("</dl><figure><figcaption>Clients affected by this policy alone, by limit</figcaption>",
          file);
    chart_affected_clients(file, policy);
    fputs("</figure></div></section>\n", file);
}

static void open_table(FILE *file, const char *first, const char *last)
{
    fprintf(file,
            "<div class=\"scroll\"><table><tr><th>%s</th><th>Requests</th><th>Denied</th>"
            "<th class=\"bar\"></th><th>%s</th></tr>\n",
            first, last);
}

/* Writes the rest of a row after its first cell. */
static void end_row(FILE *file, struct counts counts, uint64_t most_denied, const char *last)
{
    fprintf(file, "</td><td>%s</td><td>%s</td><td class=\"bar\">",
            format_count(counts.requests).text, format_count(counts.denied).text);
    if (counts.denied > 0)
        fprintf(file, "<b class=\"denied\" style=\"width:%.1f%%\"></b>",
                100 * (double)counts.denied / (double)most_denied);
    fputs("</td><td>", file);
    write_html_text(file, last);
    fputs("</td></tr>\n", file);
}

static void write_routes(FILE *file, const struct report *report)
{
    fputs("<section><h2>Routes</h2>\n", file);
    open_table(file, "Route", "Denied %");
    for (size_t i = 0; i <= report->traffic->route_count; i++) {
        const struct replay_route *route = &report->traffic->routes[i];
        if (!route->name && route->counts.requests == 0)
            continue;
        fprintf(file, "<tr><td>%s", route->name ? route->name : "(no route)");
        end_row(file, route->counts, report->simulation->counts.denied,
                format_percent(route->counts.denied, route->counts.requests).text);
    }
    fputs("</table></div></section>\n", file);
}

static void write_clients(FILE *file, const struct report *report)
{
    fputs("<section><h2>Most denied clients</h2>\n", file);
    if (report->affected_count > CLIENTS_SHOWN)
        fprintf(file, "<p>Top %d of %s affected clients</p>\n", CLIENTS_SHOWN,
                format_count(report->affected_count).text);
    open_table(file, "Client and policy", "Required limit");
    for (size_t i = 0; i < report->affected_count && i < CLIENTS_SHOWN; i++) {
        const struct client *client = report->affected[i];
        const struct replay_policy *policy = &report->traffic->policies[client->policy];
        ratemap_text key = client_key(&report->traffic->clients, client);

        fputs("<tr><td><code>", file);
        write_html_bytes(file, key.start, utf8_truncate(key.start, key.length, KEY_BYTES_SHOWN));
        fprintf(file, "%s</code><small>%s</small>", key.length > KEY_BYTES_SHOWN ? "..." : "",
                policy->name);
        end_row(file, (struct counts){client->requests, client->denied, 0},
                report->affected[0]->denied, format_required_limit(policy, client).text);
    }
    fputs("</table></div></section>\n", file);
}

bool report_html_can_overwrite(const char *path)
{
    char start[sizeof DOCTYPE] = "";
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;

    FILE *file = fopen(path, "re");
    if (!file)
        return print_error("cannot read %s: %s", path, strerror(errno));

    bool is_html = fgets(start, sizeof start, file) && strcasecmp(start, DOCTYPE) == 0;
    fclose(file);
    return is_html ||
           print_error(
               "refusing to overwrite %s, which is not an HTML file; --html takes the output path",
               path);
}

bool report_write_html(const char *path, const struct report *report, char *const *logs,
                       size_t log_count)
{
    const struct traffic *traffic = report->traffic;
    FILE *file = fopen(path, "we");

    if (!file)
        return print_error("cannot write %s: %s", path, strerror(errno));

    write_head(file);
    write_heading(file, report, logs, log_count);
    write_overview(file, report);
    write_timeline(file, report->simulation);
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (policy_is_simulated(&traffic->policies[i]))
            write_policy(file, &traffic->policies[i]);
    }
    if (!traffic->is_by_address)
        write_routes(file, report);
    if (report->affected_count > 0)
        write_clients(file, report);
    fputs("</body></html>\n", file);

    bool has_failed = ferror(file);
    return (fclose(file) == 0 && !has_failed) ||
           print_error("cannot write %s: %s", path, strerror(errno));
}
