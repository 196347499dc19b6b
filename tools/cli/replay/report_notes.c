/* The notes of a report: what the log lacks, what was assumed, and what was not simulated. */
#include <stdarg.h>

#include "replay/alloc.h"
#include "replay/report.h"

__attribute__((format(printf, 2, 3))) static void add_note(struct report *report,
                                                           const char *format, ...)
{
    va_list arguments;

    report->notes = array_reserve(report->notes, &report->note_capacity, report->note_count + 1,
                                  sizeof *report->notes);
    va_start(arguments, format);
    vsnprintf(report->notes[report->note_count++].text, sizeof report->notes->text, format,
              arguments);
    va_end(arguments);
}

static void note_missing_header(struct report *report, const struct header_usage *header)
{
    if (strcmp(header->name, report->traffic->coverage.client_header) == 0)
        add_note(report,
                 "the log has no %s header, so %s requests from trusted proxies were attributed to "
                 "the proxies",
                 header->name, format_count(header->lookups).text);
    else if (strcmp(header->name, "host") == 0)
        add_note(report,
                 "a route uses the host, which the log does not have for some or all requests; no "
                 "`host` condition matched them, and they were keyed by address instead; log $host "
                 "or %%V, and give --log-format");
    else if (strcmp(header->name, "user-agent") == 0)
        add_note(report,
                 "a route uses the header user-agent, which is not in the log; requests were "
                 "keyed by address instead, and `user_agent` conditions saw \"-\"");
    else
        add_note(report,
                 "a route uses the header %s, which is not in the log; requests were keyed by "
                 "address instead, and no `when` condition on it matched",
                 header->name);
}

static void note_header_by_position(struct report *report, const struct header_usage *header)
{
    if (strcmp(header->name, "x-forwarded-for") == 0)
        add_note(report,
                 "for %s requests, the quoted field after the user agent was read as "
                 "X-Forwarded-For, which gives the client; if it holds something else, give "
                 "--log-format",
                 format_count(header->by_position).text);
    else
        add_note(report,
                 "for %s requests, the header %s was read from its position in a Combined log, but "
                 "the line has other quoted fields too; if their order differs, give --log-format",
                 format_count(header->by_position).text, header->name);
}

static void note_clients(struct report *report, const struct coverage *coverage)
{
    if (coverage->header_peers > 0)
        add_note(report, "%s requests have no peer address, so the header %s gave their client",
                 format_count(coverage->header_peers).text, coverage->peer_header);
    if (coverage->named_peers > 0)
        add_note(report,
                 "the client of %s requests is a name such as \"%s\", and not an address; if the "
                 "address is in another field, give --log-format",
                 format_count(coverage->named_peers).text, coverage->first_named_peer);
}

static bool has_cookies(const struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->header_count; i++) {
        if (strcmp(coverage->headers[i].name, "cookie") == 0)
            return coverage->headers[i].found > 0;
    }
    return false;
}

static void note_unmet_need(struct report *report, const struct route_need *need)
{
    const struct coverage *coverage = &report->traffic->coverage;
    const struct replay_route *route = &report->traffic->routes[need->route];

    if (need->kind == NEED_METHOD)
        add_note(report, "no line has %s, so route %s, which needs %s, can never match",
                 coverage->has_method ? "the right method" : "a method", route->name, need->name);
    else if (route->matched > 0 && (need->kind == NEED_PARAMETER || has_cookies(coverage)))
        add_note(report,
                 "route %s uses the %s %s, which none of its requests has in the log; they were "
                 "keyed by address instead",
                 route->name, need->kind == NEED_COOKIE ? "cookie" : "query parameter", need->name);
}

/* The library reads `when` headers only for trusted proxies, so this is not a missing header. */
static void note_unmatched_condition(struct report *report, const struct replay_route *route)
{
    if (route->matched == 0 && route->info.has_when)
        add_note(report,
                 "route %s matched no requests; its `when` condition requires the header to be in "
                 "the log and the logged address to be in trusted_proxies",
                 route->name);
}

static void note_response_gaps(struct report *report, const struct replay_route *route)
{
    const uint64_t *gaps = route->gaps;

    if (gaps[GAP_STATUS] > 0)
        add_note(report,
                 "route %s needs the status, which the log does not have for %s requests; "
                 "`charge_on` did not charge them and `refund_on` did not refund them; log $status "
                 "or %%>s",
                 route->name, format_count(gaps[GAP_STATUS]).text);
    if (gaps[GAP_TIME] > 0)
        add_note(report,
                 "route %s needs the response time, which the log does not have for %s requests; "
                 "they were not charged; log $request_time or %%D, and give --log-format",
                 route->name, format_count(gaps[GAP_TIME]).text);
    if (gaps[GAP_HEADER] > 0)
        add_note(report,
                 "route %s needs a cost in the response header %s, which the log does not have for "
                 "%s requests; each cost 1; log $upstream_http_NAME or %%{NAME}o, and give "
                 "--log-format",
                 route->name, route->info.cost_header, format_count(gaps[GAP_HEADER]).text);
    if (gaps[GAP_DENIED_LIVE] > 0)
        add_note(report,
                 "route %s needs the response, but %s requests have status 429 in the log, so they "
                 "probably never reached the application; they got no later charge or refund, "
                 "also when limits were recommended",
                 route->name, format_count(gaps[GAP_DENIED_LIVE]).text);
}

static void note_route(struct report *report, const struct replay_route *route)
{
    note_unmatched_condition(report, route);
    note_response_gaps(report, route);
    if (route->info.needs & RATEMAP_ROUTE_NEEDS_BODY)
        add_note(report,
                 "route %s has a key from the body, which no log has; its requests were keyed by "
                 "address instead, unless their query has the field",
                 route->name);
}

static void note_headers(struct report *report, const struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->header_count; i++) {
        const struct header_usage *header = &coverage->headers[i];

        /* Every request has a host, but other headers are optional. */
        if (header->found == 0 ||
            (header->found < header->lookups && strcmp(header->name, "host") == 0))
            note_missing_header(report, header);
        else if (header->by_position > 0)
            note_header_by_position(report, header);
        if (header->by_server_name > 0)
            add_note(report,
                     "the virtual host's name was used as the host, so a request for one of "
                     "its aliases counts as one for that name");
    }
    if (coverage->unclear_preflights > 0 && !coverage->has_preflight)
        add_note(report,
                 "%s OPTIONS requests were charged, because the log lacks the Origin or "
                 "Access-Control-Request-Method header; with `cors`, a preflight is free",
                 format_count(coverage->unclear_preflights).text);
}

static void note_in_flight(struct report *report, const struct replay_policy *policy)
{
    if (policy->skipped > 0)
        add_note(report,
                 "policy %s was skipped for %s requests: it limits requests in flight, and the log "
                 "has no response time for them; log $request_time or %%D, and give --log-format",
                 policy->name, format_count(policy->skipped).text);
    if (policy->rounded_down > 0)
        add_note(report,
                 "policy %s may deny more than is shown: the log's times are whole seconds, so the "
                 "response times of %s requests were rounded down; log $msec or %%{msec}t",
                 policy->name, format_count(policy->rounded_down).text);
    if (policy->info.max_wait_ns > 0 && policy->counts.denied > 0)
        add_note(report,
                 "policy %s has max_wait, which is not simulated; its denials are the requests "
                 "that would have had to wait",
                 policy->name);
}

void report_add_notes(struct report *report)
{
    const struct traffic *traffic = report->traffic;
    const struct coverage *coverage = &traffic->coverage;

    note_clients(report, coverage);
    if (!traffic->is_by_address && !coverage->has_target)
        add_note(report, "no line has a path, so each request was read as one for /; if the log "
                         "has paths, give --log-format");
    note_headers(report, coverage);
    for (size_t i = 0; i < coverage->unmet_count; i++)
        note_unmet_need(report, &coverage->unmet[i]);
    for (size_t i = 0; i < traffic->route_count; i++)
        note_route(report, &traffic->routes[i]);
    if (!traffic->is_by_address &&
        traffic->routes[traffic->route_count].matched == traffic->request_count)
        add_note(report, "no request matched a route; check that the log has methods and paths");

    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct replay_policy *policy = &traffic->policies[i];
        note_in_flight(report, policy);
        if (policy->is_too_small)
            add_note(
                report,
                "policy %s filled its table with keys = %" PRIu64
                " and was simulated with a larger one; raise `keys`, as the log has %s clients",
                policy->name, policy->info.keys, format_count(policy->clients).text);
    }
}
