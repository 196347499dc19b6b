/* Prints the replay report as text tables. */
#include "output.h"
#include "replay/report.h"
#include "replay/timestamp.h"

#define CLIENTS_SHOWN   10
#define KEY_BYTES_SHOWN 120

static int name_width(const struct traffic *traffic)
{
    int width = widen_column(0, "(no route)");

    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (traffic->policies[i].clients > 0)
            width = widen_column(width, traffic->policies[i].name);
    }
    for (size_t i = 0; i < traffic->route_count; i++)
        width = widen_column(width, traffic->routes[i].name);
    return width;
}

static void print_counts(int width, const char *name, struct counts counts)
{
    printf("%-*s  %11s  %11s  %7s", width, name, format_count(counts.requests).text,
           format_count(counts.denied).text, format_percent(counts.denied, counts.requests).text);
}

static void print_policies(const struct traffic *traffic, int width)
{
    printf("\n%-*s  %11s  %11s  %7s  %9s  %9s  %9s\n", width, "POLICY", "REQUESTS", "DENIED",
           "DENIED%", "DELAYED", "CLIENTS", "AFFECTED");
    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];
        if (policy->clients == 0)
            continue;
        print_counts(width, policy->name, policy->counts);
        printf("  %9s  %9s  %9s\n", format_count(policy->counts.delayed).text,
               format_count(policy->clients).text, format_count(policy->clients_affected).text);
    }
}

static void print_routes(const struct traffic *traffic, int width)
{
    printf("\n%-*s  %11s  %11s  %7s\n", width, "ROUTE", "REQUESTS", "DENIED", "DENIED%");
    for (size_t i = 0; i <= traffic->route_count; i++) {
        const struct replay_route *route = &traffic->routes[i];
        if (route->name || route->counts.requests > 0) {
            print_counts(width, route->name ? route->name : "(no route)", route->counts);
            putchar('\n');
        }
    }
}

static void print_clients(const struct report *report, int width)
{
    printf("\n%-*s  %11s  %11s  %7s  %14s  %s\n", width, "POLICY", "REQUESTS", "DENIED", "DENIED%",
           "REQUIRED LIMIT", "CLIENT");
    for (size_t i = 0; i < report->affected_count && i < CLIENTS_SHOWN; i++) {
        const struct client *client = report->affected[i];
        const struct replay_policy *policy = &report->traffic->policies[client->policy];
        ratemap_text key = client_key(&report->traffic->clients, client);

        print_counts(width, policy->name, (struct counts){client->requests, client->denied, 0});
        printf("  %14s  ", format_required_limit(policy, client).text);
        write_truncated(stdout, key, KEY_BYTES_SHOWN);
        putchar('\n');
    }
    if (report->affected_count > CLIENTS_SHOWN)
        printf("and %s more; use --json to list them\n",
               format_count(report->affected_count - CLIENTS_SHOWN).text);
}

static void print_recommendations(const struct replay_policy *policy)
{
    printf("\n%s: %s\n", policy->name, format_policy(policy).text);
    if (policy->info.ban_scope)
        printf("  bans started: %s\n", format_count(policy->bans_started).text);
    for (size_t i = 0; i < PERCENTILE_COUNT && policy_has_recommendations(policy); i++) {
        printf("  recommended limit (%u%% of clients unaffected): %s\n", unaffected_percents[i],
               format_recommendation(policy, i).text);
        for (enum setting_kind kind = 0; kind < SETTING_COUNT; kind++) {
            struct report_text impact = format_impact(policy, kind, i);
            if (impact.text[0])
                printf("    %s\n", impact.text);
        }
    }
}

void report_print_text(const struct report *report)
{
    const struct traffic *traffic = report->traffic;
    struct counts all = report->simulation->counts;
    int width = name_width(traffic);

    printf("%s requests: %s allowed, %s denied (%s); %s lines skipped\nfrom %s to %s UTC\n",
           format_count(all.requests).text, format_count(all.requests - all.denied).text,
           format_count(all.denied).text, format_percent(all.denied, all.requests).text,
           format_count(report->skipped).text,
           timestamp_format(report->first_ns, TIMESTAMP_FULL).text,
           timestamp_format(report->last_ns, TIMESTAMP_FULL).text);
    if (traffic->clients.count > 0)
        print_policies(traffic, width);
    if (!traffic->is_by_address)
        print_routes(traffic, width);
    if (report->affected_count > 0)
        print_clients(report, width);
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (policy_is_simulated(&traffic->policies[i]))
            print_recommendations(&traffic->policies[i]);
    }
}
