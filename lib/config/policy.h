/* A policy, and the [policy NAME] section that defines it. */
#pragma once

#include "config/sharing.h"

#define POLICIES_MAX 1024

/* These numbers are stored in regions. */
enum when_full {
    WHEN_FULL_EVICT = 0,
    WHEN_FULL_ALLOW = 1,
    WHEN_FULL_DENY = 2,
};

extern const char *const when_full_names[3];

struct policy {
    char name[RATEMAP_NAME_MAX + 1];
    uint32_t algorithm; /* an index into `algorithms` */
    enum when_full when_full;
    struct limit limit;
    uint64_t keys;
    bool dry_run;
    bool record_keys;
    struct sharing sharing;
};

/* Whether the parser could have produced it. This guards against a damaged catalog. */
bool policy_is_valid(const struct policy *policy);

/* `record_keys` is returned separately, because its default comes from [ratemap]. */
bool read_policy_section(struct ini *ini, const struct section *section, struct policy *policy,
                         enum flag *record_keys);
