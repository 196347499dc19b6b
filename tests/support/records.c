#include "support/records.h"

#include <stdio.h>

#include "algorithm/registry.h"
#include "handle/map.h"

#define LINES_MAX  256
#define LINE_BYTES 320

struct listing {
    char lines[LINES_MAX][LINE_BYTES];
    size_t count;
};

static struct listing listing;

void must_set(ratemap *map, const ratemap_record *record)
{
    ratemap_error error;

    if (ratemap_record_set(map, record, &error) != RATEMAP_OK)
        errx(EXIT_FAILURE, "%s", error.message);
}

int must_clear(ratemap *map, const ratemap_record *record)
{
    ratemap_error error;
    int count = ratemap_record_clear(map, record, &error);

    if (count < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return count;
}

void override(ratemap_policy *policy, const char *key, const char *limit)
{
    must_set(policy->map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, key, .limit = limit));
}

void grant(ratemap_policy *policy, const char *key, double amount)
{
    must_set(policy->map, RECORD(RATEMAP_RECORD_CREDIT, policy, key, .amount = amount));
}

void ban(ratemap *map, ratemap_policy *policy, const char *key)
{
    must_set(map, RECORD(RATEMAP_RECORD_BAN, policy, key));
}

static char *next_line(void)
{
    REQUIRE(listing.count < LINES_MAX);
    return listing.lines[listing.count++];
}

static const char *joined_lines(int count)
{
    static char text[sizeof listing.lines];
    char *end = text;

    REQUIRE(count == (int)listing.count);
    *end = '\0';
    for (size_t i = 0; i < listing.count; i++)
        end += sprintf(end, "%s%s", i > 0 ? "\n" : "", listing.lines[i]);
    listing.count = 0;
    return text;
}

static void add_record(const ratemap_record *record, void *unused)
{
    static const char *const types[] = {"", "override", "credit", "ban", "allow"};
    char detail[128];

    (void)unused;
    if (record->type == RATEMAP_RECORD_OVERRIDE)
        snprintf(detail, sizeof detail, "%s", record->limit ? record->limit : "unlimited");
    else if (record->type == RATEMAP_RECORD_CREDIT)
        snprintf(detail, sizeof detail, "%g", record->amount);
    else if (record->flags & RATEMAP_RECORD_AUTOMATIC)
        snprintf(detail, sizeof detail, "step %d", (int)record->step);
    else
        snprintf(detail, sizeof detail, "%s", record->reason);
    snprintf(next_line(), LINE_BYTES, "%s %s %.*s%s%s", types[record->type],
             record->policy ? record->policy->name : "-", (int)record->key.length,
             record->key.start, detail[0] ? " " : "", detail);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *listed_records(ratemap *map, const ratemap_query *query)
{
    int count = ratemap_record_list(map, query, add_record, NULL);

    qsort(listing.lines, listing.count, LINE_BYTES, compare_lines);
    return joined_lines(count);
}

static void add_denial(const ratemap_denial *denial, void *unused)
{
    (void)unused;
    snprintf(next_line(), LINE_BYTES, "%s %.*s %s %d", denial->policy ? denial->policy : "-",
             (int)denial->key.length, denial->key.start, ratemap_reason_name(denial->reason),
             (int)denial->count);
}

const char *listed_denials(ratemap *map, const ratemap_query *query)
{
    return joined_lines(ratemap_denial_list(map, query, add_denial, NULL));
}

ratemap_key_info key_info(ratemap_policy *policy, const char *key)
{
    ratemap_key_info info = {.size = sizeof info};

    REQUIRE(ratemap_key_describe(policy, key, strlen(key), &info) == RATEMAP_OK);
    return info;
}

ratemap_record_stats record_stats(ratemap *map)
{
    ratemap_record_stats stats = {.size = sizeof stats};

    REQUIRE(ratemap_region_record_stats(map, &stats) == RATEMAP_OK);
    return stats;
}

struct limit_text limit_for(size_t algorithm, int count, const char *period)
{
    struct limit_text limit;

    if (algorithms[algorithm]->takes & TAKES_HOLD)
        snprintf(limit.text, sizeof limit.text, "%d", count);
    else
        snprintf(limit.text, sizeof limit.text, "%d/%s", count, period);
    return limit;
}
