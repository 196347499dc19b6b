#include "cluster/multi_host/record_fixture.h"

#include <stdio.h>
#include <string.h>

struct settings joined(const char *first, const char *second)
{
    struct settings text;

    cr_assert_lt(snprintf(text.text, sizeof text.text, "%s%s", first, second),
                 (int)sizeof text.text);
    return text;
}

static ratemap_record completed(ratemap_policy *policy, const char *key, ratemap_record record)
{
    record.size = sizeof record;
    record.policy = record.flags & RATEMAP_RECORD_CLUSTER ? NULL : policy;
    record.key = (ratemap_text){key, strlen(key)};
    return record;
}

void set_record(const struct deployment *deployment, int host, const char *key,
                ratemap_record record)
{
    ratemap_error error;

    record = completed(deployment->p[host], key, record);
    cr_assert_eq(ratemap_record_set(deployment->maps[host], &record, &error), RATEMAP_OK, "%s",
                 error.message);
}

int clear_record(const struct deployment *deployment, int host, const char *key,
                 ratemap_record record)
{
    ratemap_error error;

    record = completed(deployment->p[host], key, record);

    int count = ratemap_record_clear(deployment->maps[host], &record, &error);
    cr_assert_geq(count, 0, "%s", error.message);
    return count;
}

struct settings long_limit(int count)
{
    struct settings text;

    snprintf(text.text, sizeof text.text, "%d/%s", count, endless_period());
    return text;
}

static void ignore(const ratemap_record *record, void *context)
{
    (void)record;
    (void)context;
}

int count_records(const struct deployment *deployment, int host, ratemap_record_type type)
{
    ratemap_query query = {.size = sizeof query, .type = type};
    int count = ratemap_record_list(deployment->maps[host], &query, ignore, NULL);

    cr_assert_geq(count, 0);
    return count;
}

ratemap_key_info info_of(const struct deployment *deployment, int host, const char *key)
{
    ratemap_key_info info = {.size = sizeof info};

    cr_assert_eq(ratemap_key_describe(deployment->p[host], key, strlen(key), &info), RATEMAP_OK);
    return info;
}

ratemap_record_stats record_stats_of(ratemap *map)
{
    ratemap_record_stats stats = {.size = sizeof stats};

    cr_assert_eq(ratemap_region_record_stats(map, &stats), RATEMAP_OK);
    return stats;
}

void await_limit(const struct deployment *deployment, const char *key, double limit)
{
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT(peek(deployment->p[host], key, 1).limit == limit);
}

void await_credit(const struct deployment *deployment, const char *key, double left)
{
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT(info_of(deployment, host, key).credit == left);
}

void await_records(const struct deployment *deployment, ratemap_record_type type, int count)
{
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT(count_records(deployment, host, type) == count);
}

void await_synced(const struct deployment *deployment)
{
    for (int host = 0; has_host(deployment, host); host++)
        AWAIT(record_stats_of(deployment->maps[host]).unsynced == 0);
}

static int admitted_in_one_round(const struct deployment *deployment, const char *key, int most)
{
    int admitted = 0;

    for (int host = 0; has_host(deployment, host); host++) {
        if (admitted == most)
            break;

        ratemap_decision decision = check(deployment->p[host], key, 1);
        cr_assert_neq(decision.reason, RATEMAP_REASON_UNREACHABLE);
        admitted += decision.allowed;
    }
    return admitted;
}

/* A host may deny for a while, because another has a lease or it has cached a denial. */
void spend(const struct deployment *deployment, const char *key, int count)
{
    AWAIT((count -= admitted_in_one_round(deployment, key, count)) == 0);
}

void expect_exactly(const struct deployment *deployment, const char *key, int count)
{
    spend(deployment, key, count);
    for (int round = 0; round < 3; round++)
        cr_assert_eq(admitted_in_one_round(deployment, key, HOSTS), 0, "more than %d were admitted",
                     count);
}
