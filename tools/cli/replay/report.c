#include "replay/report.h"

#include <stdarg.h>
#include <stdlib.h>

#include "replay/alloc.h"

__attribute__((format(printf, 2, 3))) static void add_note(struct report *report,
                                                           const char *format, ...)
{
    va_list arguments;

    if (report->note_count == NOTES_MAX)
        return;
    va_start(arguments, format);
    vsnprintf(report->notes[report->note_count++].text, sizeof report->notes->text, format,
              arguments);
    va_end(arguments);
}

static void note_missing_header(struct report *report, const struct header_usage *header)
{
    if (strcmp(header->name, "x-forwarded-for") == 0)
        add_note(report,
                 "the log has no x-forwarded-for header, so %s requests from trusted proxies were "
                 "attributed to the proxies",
                 format_count(header->lookups).text);
    else
        add_note(report,
                 "a route uses the header %s, which is not in the log; requests were keyed by "
                 "address instead, and no `when` condition on it matched",
                 header->name);
}

/* The library reads `when` headers only for trusted proxies, so this is not a missing header. */
static void note_unmatched_condition(struct report *report, const struct replay_route *route)
{
    ratemap_route_info info = {.size = sizeof info};

    if (route->counts.requests == 0 && ratemap_route_describe(route->handle, &info) == RATEMAP_OK &&
        info.has_when)
        add_note(report,
                 "route %s matched no requests; its `when` condition requires the header to be in "
                 "the log and the logged address to be in trusted_proxies",
                 route->name);
}

static void add_notes(struct report *report)
{
    const struct traffic *traffic = report->traffic;

    for (size_t i = 0; i < traffic->header_count; i++) {
        if (traffic->headers[i].found == 0)
            note_missing_header(report, &traffic->headers[i]);
    }
    for (size_t i = 0; i < traffic->route_count; i++)
        note_unmatched_condition(report, &traffic->routes[i]);
    if (!traffic->is_by_address &&
        traffic->routes[traffic->route_count].counts.requests == traffic->request_count)
        add_note(report, "no request matched a route; check that the log has methods and paths");

    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];
        if (policy->was_skipped)
            add_note(report,
                     "policy %s was skipped: it limits concurrency, and a log does not record how "
                     "requests overlapped",
                     policy->name);
        if (policy->is_too_small)
            add_note(
                report,
                "policy %s filled its table with keys = %" PRIu64
                " and was simulated with a larger one; raise `keys`, as the log has %s clients",
                policy->name, policy->info.keys, format_count(policy->clients).text);
    }
}

static int compare_affected(const void *a, const void *b, void *clients)
{
    const struct client *left = *(const struct client *const *)a;
    const struct client *right = *(const struct client *const *)b;

    if (left->denied != right->denied)
        return left->denied > right->denied ? -1 : 1;
    if (left->policy != right->policy)
        return left->policy - right->policy;

    size_t shared = left->key_length < right->key_length ? left->key_length : right->key_length;
    int order = memcmp(client_key(clients, left).start, client_key(clients, right).start, shared);
    return order ? order : left->key_length - right->key_length;
}

void report_init(struct report *report, const struct traffic *traffic,
                 const struct simulation *simulation, uint64_t skipped)
{
    const struct client_table *clients = &traffic->clients;

    *report = (struct report){
        .traffic = traffic,
        .simulation = simulation,
        .skipped = skipped,
        .first_ns = traffic->requests[0].time_ns,
        .last_ns = traffic->requests[traffic->request_count - 1].time_ns,
        .affected = xcalloc(clients->count, sizeof(struct client *)),
    };
    for (size_t i = 0; i < clients->count; i++) {
        if (clients->all[i].denied > 0)
            report->affected[report->affected_count++] = &clients->all[i];
    }
    qsort_r(report->affected, report->affected_count, sizeof(struct client *), compare_affected,
            (void *)clients);
    add_notes(report);
}

void report_free(struct report *report)
{
    free(report->affected);
}
