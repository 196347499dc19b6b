/* Short ways to set and list records and denials. They exit on an error, so they need no test
 * framework. */
#pragma once

#include <ratemap.h>

#include "support/require.h"

static inline ratemap_text text_of(const char *text)
{
    return (ratemap_text){text, strlen(text)};
}

/* RECORD(type, policy, key), with any other fields after them. */
#define RECORD(...) RECORD_WITH(__VA_ARGS__, .step = 0)
#define RECORD_WITH(record_type, record_policy, record_key, ...)                                   \
    (&(ratemap_record){sizeof(ratemap_record), record_type, .policy = (record_policy),             \
                       .key = text_of(record_key), __VA_ARGS__})

#define QUERY(...) (&(ratemap_query){sizeof(ratemap_query), __VA_ARGS__})

void must_set(ratemap *map, const ratemap_record *record);

/* Returns how many records it removed. */
int must_clear(ratemap *map, const ratemap_record *record);

/* `limit` may be "unlimited". */
void override(ratemap_policy *policy, const char *key, const char *limit);
void grant(ratemap_policy *policy, const char *key, double amount);

/* `policy` is NULL for a network. */
void ban(ratemap *map, ratemap_policy *policy, const char *key);

/* One line for each, in sorted order, such as "override p alice 5/h". Valid until the next call. */
const char *listed_records(ratemap *map, const ratemap_query *query);

/* The same, but in the log's order, such as "p alice limit 3". */
const char *listed_denials(ratemap *map, const ratemap_query *query);

ratemap_key_info key_info(ratemap_policy *policy, const char *key);
ratemap_record_stats record_stats(ratemap *map);

/* An override's limit in the form that a policy from policy_text.h needs. */
struct limit_text {
    char text[32];
};
struct limit_text limit_for(size_t algorithm, int count, const char *period);
