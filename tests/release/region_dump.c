#include "release/region_dump.h"

#include <inttypes.h>
#include <stdio.h>

#include "release/traffic.h"
#include "support/records.h"
#include "support/standalone.h"

static void print_decision(FILE *out, const ratemap_decision *d)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    size_t count = ratemap_headers(d, headers, COUNT_OF(headers));

    fprintf(out, " %d %s, %.3f of %.3f, debt %.3f, waits %" PRId64 " %" PRId64 " %" PRId64,
            d->status, ratemap_reason_name(d->reason), d->remaining, d->limit, d->debt,
            d->retry_after_ns, d->reset_after_ns, d->delay_ns);
    for (size_t i = 0; i < count; i++)
        fprintf(out, ", %s: %s", headers[i].name, headers[i].value);
    fputc('\n', out);
}

static void print_key(FILE *out, ratemap_policy *policy, const void *key, size_t length)
{
    ratemap_decision decision;

    REQUIRE(ratemap_check(policy, key, length, 2, &decision) >= 0);
    print_decision(out, &decision);
}

static void print_keys(FILE *out, ratemap_policy *policy)
{
    static const char *const names[] = {"steady", "greedy",    "fraction",  "refunded", "debtor",
                                        "raised", "unlimited", "for a day", "credited", "banned",
                                        "heavy",  "owner",     "dynamic"};
    ratemap_policy_info info = {.size = sizeof info};

    REQUIRE(ratemap_policy_describe(policy, &info) == RATEMAP_OK);
    if (strcmp(info.algorithm, "counter") == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        fprintf(out, "%s, %s:", ratemap_policy_name(policy), names[i]);
        print_key(out, policy, names[i], strlen(names[i]));
    }
    for (size_t i = 0; i < TRAFFIC_KEYS; i++) {
        fprintf(out, "%s, key %zu:", ratemap_policy_name(policy), i);
        print_key(out, policy, traffic_key(i).start, traffic_key(i).length);
    }
}

static void print_policy(FILE *out, ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    ratemap_stats stats = {.size = sizeof stats};
    ratemap_denied_key worst = {0};

    REQUIRE(ratemap_policy_describe(policy, &info) == RATEMAP_OK);
    REQUIRE(ratemap_policy_stats(policy, &stats) == RATEMAP_OK);
    REQUIRE(ratemap_denied_keys(policy, &worst, 1) >= 0);
    fprintf(out, "%s: %s; %s; %s; dry run %d, records %d", ratemap_policy_name(policy),
            info.summary, info.sharing, info.when_full, info.dry_run, info.record_keys);

    uint64_t counts[] = {stats.allowed,      stats.denied,    stats.delayed,  stats.would_deny,
                         stats.ran_dry,      stats.live_keys, stats.capacity, stats.fallback,
                         stats.bans_started, stats.reclaimed, stats.waiting};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        fprintf(out, " %" PRIu64, counts[i]);
    fprintf(out, "; %.3f in use", stats.in_use);
    if (worst.denials > 1) /* of keys that were denied once, any may come first */
        fprintf(out, "; \"%.*s\" %" PRIu64, (int)worst.key_len, worst.key, worst.denials);
    fputc('\n', out);
}

static void print_route(FILE *out, const ratemap_route *route)
{
    ratemap_route_info info = {.size = sizeof info};

    REQUIRE(ratemap_route_describe(route, &info) == RATEMAP_OK);
    fprintf(out, "route %s: %s; %" PRIu64 " %" PRIu64 "\n", ratemap_route_name(route), info.summary,
            info.allowed, info.denied);
}

/* A digest depends on the region's random secret. */
static void print_listing(FILE *out, const char *listing)
{
    for (const char *digest; (digest = strstr(listing, "digest:"));) {
        fprintf(out, "%.*sdigest", (int)(digest - listing), listing);
        listing = digest + strcspn(digest, " \n");
    }
    fprintf(out, "%s\n", listing);
}

static void print_records_and_denials(FILE *out, ratemap *map)
{
    ratemap_record_stats records = record_stats(map);
    ratemap_http_stats http = {.size = sizeof http};

    REQUIRE(ratemap_region_http_stats(map, &http) == RATEMAP_OK);
    fprintf(out, "records %" PRIu64 " %" PRIu64 " %" PRIu64 ", requests %" PRIu64 " %" PRIu64 "\n",
            records.records, records.auto_bans, records.unsynced, http.unmatched, http.banned);
    print_listing(out, listed_records(map, NULL));
    print_listing(out, listed_denials(map, QUERY(.policy = ratemap_find(map, "login"))));
    for (size_t i = 0; ratemap_descriptor_section_at(map, i); i++)
        print_route(out, ratemap_descriptor_section_at(map, i));
}

char *region_dump(ratemap *map, bool has_records)
{
    static const int minutes[] = {71, 111, 125, 200};
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    REQUIRE(out);
    for (size_t i = 0; ratemap_policy_at(map, i); i++)
        print_policy(out, ratemap_policy_at(map, i));
    for (size_t i = 0; ratemap_route_at(map, i); i++)
        print_route(out, ratemap_route_at(map, i));
    if (has_records)
        print_records_and_denials(out, map);

    for (size_t step = 0; step < COUNT_OF(minutes); step++) {
        ratemap_decision decision;

        traffic_set_minute(minutes[step]);
        fprintf(out, "minute %d, route:", minutes[step]);
        REQUIRE(traffic_check_route(map, &decision) >= 0);
        print_decision(out, &decision);
        for (size_t i = 0; ratemap_policy_at(map, i); i++)
            print_keys(out, ratemap_policy_at(map, i));
    }
    REQUIRE(fclose(out) == 0);
    return text;
}
