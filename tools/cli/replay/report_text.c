#include "replay/report.h"
#include "replay/timestamp.h"
#include "text.h"

#define CLIENTS_SHOWN   10
#define KEY_BYTES_SHOWN 120

static int widest(int width, const char *name)
{
    return name && (int)strlen(name) > width ? (int)strlen(name) : width;
}

static int name_width(const struct traffic *traffic)
{
    int width = widest(0, "(no route)");

    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (traffic->policies[i].clients > 0)
            width = widest(width, traffic->policies[i].name);
    }
    for (size_t i = 0; i < traffic->route_count; i++)
        width = widest(width, traffic->routes[i].name);
    return width;
}

static void print_tally(int width, const char *name, struct tally tally)
{
    printf("%-*s  %11s  %11s  %7s", width, name, format_count(tally.requests).text,
           format_count(tally.denied).text, format_share(tally.denied, tally.requests).text);
}

static void print_policies(const struct traffic *traffic, int width)
{
    printf("\n%-*s  %11s  %11s  %7s  %9s  %9s  %9s\n", width, "POLICY", "REQUESTS", "DENIED",
           "DENIED%", "DELAYED", "CLIENTS", "AFFECTED");
    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct tried_policy *policy = &traffic->policies[i];
        if (policy->clients == 0)
            continue;
        print_tally(width, policy->name, policy->tally);
        printf("  %9s  %9s  %9s\n", format_count(policy->tally.delayed).text,
               format_count(policy->clients).text, format_count(policy->clients_hit).text);
    }
}

static void print_routes(const struct traffic *traffic, int width)
{
    printf("\n%-*s  %11s  %11s  %7s\n", width, "ROUTE", "REQUESTS", "DENIED", "DENIED%");
    for (size_t i = 0; i <= traffic->route_count; i++) {
        const struct tried_route *route = &traffic->routes[i];
        if (route->name || route->tally.requests > 0) {
            print_tally(width, route->name ? route->name : "(no route)", route->tally);
            putchar('\n');
        }
    }
}

static void print_clients(const struct report *report, int width)
{
    printf("\n%-*s  %11s  %11s  %7s  %14s  %s\n", width, "POLICY", "REQUESTS", "DENIED", "DENIED%",
           "REQUIRED LIMIT", "CLIENT");
    for (size_t i = 0; i < report->hit_count && i < CLIENTS_SHOWN; i++) {
        const struct client *client = report->hit[i];
        const struct tried_policy *policy = &report->traffic->policies[client->policy];
        ratemap_text key = client_key(&report->traffic->clients, client);

        print_tally(width, policy->name, (struct tally){client->requests, client->denied, 0});
        printf("  %14s  ", format_need(policy, client).text);
        write_truncated(stdout, key, KEY_BYTES_SHOWN);
        putchar('\n');
    }
    if (report->hit_count > CLIENTS_SHOWN)
        printf("and %s more; use --json to list them\n",
               format_count(report->hit_count - CLIENTS_SHOWN).text);
}

static void print_sparing(const struct tried_policy *policy)
{
    printf("\n%s: %s\n", policy->name, format_policy(policy).text);
    for (size_t share = 0; share < SHARE_COUNT; share++)
        printf("  recommended limit (%u%% of clients unaffected): %s\n", spared_percents[share],
               format_sparing(policy, share).text);
}

void report_print(const struct report *report)
{
    const struct traffic *traffic = report->traffic;
    struct tally all = report->trial->tally;
    int width = name_width(traffic);

    printf("%s requests: %s allowed, %s denied (%s); %s lines skipped\nfrom %s to %s UTC\n",
           format_count(all.requests).text, format_count(all.requests - all.denied).text,
           format_count(all.denied).text, format_share(all.denied, all.requests).text,
           format_count(report->skipped).text,
           timestamp_format(report->first_ns, TIMESTAMP_WHOLE).text,
           timestamp_format(report->last_ns, TIMESTAMP_WHOLE).text);
    if (traffic->clients.count > 0)
        print_policies(traffic, width);
    if (!traffic->is_by_address)
        print_routes(traffic, width);
    if (report->hit_count > 0)
        print_clients(report, width);
    for (size_t i = 0; i < traffic->policy_count; i++) {
        if (traffic->policies[i].clients > 0)
            print_sparing(&traffic->policies[i]);
    }
}
