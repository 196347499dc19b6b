/* Dynamic policies: those that a program defines by text such as "sliding-log:10/minute". The
 * normal form of that text is the policy's name, which no policy file can use. */
#pragma once

#include "config/policy.h"

#define DEFAULT_MAX_DYNAMIC_POLICIES 64

/* As stored in a region. In a config, 0 means that the value is not set. */
struct dynamic_settings {
    uint64_t keys; /* 0 for each algorithm's default */
    uint64_t max_policies;
};

static inline struct dynamic_settings dynamic_settings_over(struct dynamic_settings given,
                                                            struct dynamic_settings old)
{
    return (struct dynamic_settings){given.keys ? given.keys : old.keys,
                                     given.max_policies ? given.max_policies : old.max_policies};
}

/* Whether the text is meant as a definition rather than as a name. It may still be invalid. */
bool is_definition(struct span text);

/* The caller frees the policy's calendar. Its `keys` and `record_keys` are left to the plan. */
bool read_definition(struct span text, struct policy *policy, ratemap_error *error);

/* The size of a dynamic policy's table, for the setting `dynamic_keys`. */
uint64_t dynamic_keys_for(const struct policy *policy, uint64_t dynamic_keys);
