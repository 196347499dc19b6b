#include "replay/report.h"

#include <stdarg.h>
#include <stdlib.h>

#include "replay/demand.h"
#include "replay/memory.h"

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
    snprintf(shown.text, sizeof shown.text, "%s", room ? room : "too much");
    return shown;
}

struct phrase format_sparing(const struct tried_policy *policy, size_t share)
{
    struct sparing sparing = policy->sparing[share];
    const char *room = demand_room_name(policy);
    struct phrase shown = {"no limit would"};
    size_t used = 0, size = sizeof shown.text;

    if (sparing.limit != NO_LIMIT) {
        used = (size_t)snprintf(shown.text, size, "limit = %.64s",
                                format_limit(policy, sparing.limit).text);
        if (demand_room_follows(policy) && sparing.limit > 0)
            used += (size_t)snprintf(shown.text + used, size - used, " with %s = %" PRIu64, room,
                                     sparing.limit);
    }
    if (sparing.room != NO_LIMIT)
        snprintf(shown.text + used, size - used, "%s%s = %" PRIu64 "%s", used ? ", or only " : "",
                 room, sparing.room, used ? "" : "; no limit alone would");
    return shown;
}

struct phrase format_policy(const struct tried_policy *policy)
{
    struct phrase shown;

    snprintf(shown.text, sizeof shown.text, "%.20s, %s%s", policy->info.algorithm,
             policy->info.summary, policy->info.dry_run ? "; dry_run, tried as enforced" : "");
    return shown;
}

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

static void note_missing_header(struct report *report, const struct wanted_header *header)
{
    if (strcmp(header->name, "x-forwarded-for") == 0)
        add_note(report,
                 "the log has no x-forwarded-for, so the %s requests from trusted proxies count as "
                 "the proxies' own",
                 format_count(header->asked).text);
    else
        add_note(report,
                 "a route needs the header %s, which the log lacks; without it a request is keyed "
                 "by its address, and meets no `when`",
                 header->name);
}

/* The library does not even ask for the header of a request that came from no trusted proxy. */
static void note_if_never_met(struct report *report, const struct tried_route *route)
{
    ratemap_route_info info = {.size = sizeof info};

    if (route->tally.requests == 0 && ratemap_route_describe(route->handle, &info) == RATEMAP_OK &&
        strstr(info.summary, "; when "))
        add_note(report,
                 "route %s took no request; its `when` needs the header in the log, and the logged "
                 "address among trusted_proxies",
                 route->name);
}

static void add_notes(struct report *report)
{
    const struct traffic *traffic = report->traffic;

    for (size_t i = 0; i < traffic->wanted_count; i++) {
        if (traffic->wanted[i].found == 0)
            note_missing_header(report, &traffic->wanted[i]);
    }
    for (size_t i = 0; i < traffic->route_count; i++)
        note_if_never_met(report, &traffic->routes[i]);
    if (!traffic->is_by_address &&
        traffic->routes[traffic->route_count].tally.requests == traffic->request_count)
        add_note(report, "no request matched a route; see that the log has methods and paths");

    for (size_t i = 0; i < traffic->policy_count; i++) {
        const struct tried_policy *policy = &traffic->policies[i];
        if (policy->was_left_out)
            add_note(report,
                     "%s was left out: it limits concurrency, and a log does not say how long "
                     "requests overlapped",
                     policy->name);
        if (policy->is_too_small)
            add_note(report,
                     "%s ran out of room with keys = %" PRIu64 ", and was tried with more; raise "
                     "it, as the log has %s of its clients",
                     policy->name, policy->info.keys, format_count(policy->clients).text);
    }
}

static int compare_hit(const void *a, const void *b, void *clients)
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

void report_make(struct report *report, const struct traffic *traffic, const struct trial *trial,
                 uint64_t skipped)
{
    const struct clients *clients = &traffic->clients;

    *report = (struct report){
        .traffic = traffic,
        .trial = trial,
        .skipped = skipped,
        .first_ns = traffic->requests[0].time_ns,
        .last_ns = traffic->requests[traffic->request_count - 1].time_ns,
        .hit = allocate(clients->count, sizeof(struct client *)),
    };
    for (size_t i = 0; i < clients->count; i++) {
        if (clients->all[i].denied > 0)
            report->hit[report->hit_count++] = &clients->all[i];
    }
    qsort_r(report->hit, report->hit_count, sizeof(struct client *), compare_hit, (void *)clients);
    add_notes(report);
}

void report_free(struct report *report)
{
    free(report->hit);
}
