/* Setting records on one host of a deployment, and observing them on the others. */
#pragma once

#include "cluster/multi_host/deployment.h"

/* Defines two tests with one body, which gets the policy's `lease` line. */
#define TEST_BOTH_WAYS(suite, name)                                                                \
    static void name(const char *lease);                                                           \
    Test(suite, name##_with_leases)                                                                \
    {                                                                                              \
        name("lease = auto\n");                                                                    \
    }                                                                                              \
    Test(suite, name##_without_leases)                                                             \
    {                                                                                              \
        name("lease = off\n");                                                                     \
    }                                                                                              \
    static void name(const char *lease)

static inline bool has_host(const struct deployment *deployment, int host)
{
    return host < HOSTS && deployment->maps[host];
}

struct settings joined(const char *first, const char *second);

/* These are for policy p, except that a record with RATEMAP_RECORD_CLUSTER is for a network. They
 * fail the test on an error. */
void set_record(const struct deployment *deployment, int host, const char *key,
                ratemap_record record);
int clear_record(const struct deployment *deployment, int host, const char *key,
                 ratemap_record record);

#define OVERRIDE(text)    ((ratemap_record){.type = RATEMAP_RECORD_OVERRIDE, .limit = (text)})
#define CREDIT(tokens)    ((ratemap_record){.type = RATEMAP_RECORD_CREDIT, .amount = (tokens)})
#define KEY_BAN           ((ratemap_record){.type = RATEMAP_RECORD_BAN})
#define NETWORK(its_type) ((ratemap_record){.type = (its_type), .flags = RATEMAP_RECORD_CLUSTER})

/* "COUNT/PERIOD", with the period that LONG_PERIOD stands for. */
struct settings long_limit(int count);

/* How many records of the type are in force on the host. A type of 0 counts all. */
int count_records(const struct deployment *deployment, int host, ratemap_record_type type);

ratemap_key_info info_of(const struct deployment *deployment, int host, const char *key);
ratemap_record_stats record_stats_of(ratemap *map);

/* These wait until it is so on every host. */
void await_limit(const struct deployment *deployment, const char *key, double limit);
void await_credit(const struct deployment *deployment, const char *key, double left);
void await_records(const struct deployment *deployment, ratemap_record_type type, int count);
void await_synced(const struct deployment *deployment);

/* Checks the key on each host in turn until `count` requests have been admitted. */
void spend(const struct deployment *deployment, const char *key, int count);

/* The same, and then expects every host to deny it. */
void expect_exactly(const struct deployment *deployment, const char *key, int count);
