/* A policy, and the [policy NAME] section that defines it. */
#pragma once

#include "config/ban_rule.h"
#include "config/sharing.h"
#include "config/wait_rule.h"

#define DEFAULT_HOLD_NS        NS_PER_MINUTE
#define POLICIES_MAX           1024
#define KEYS_MAX               (THOUSAND * MILLION)
#define BUCKET_RATE_MAX_PER_NS 10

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
    const struct calendar *calendar; /* or NULL; it belongs to the config or the catalog */
    struct ban_rule ban;
    struct wait_rule wait;
    uint64_t reserve_milli; /* of a fair share */
};

/* Whether the parser could have produced it. This guards against a damaged catalog. */
bool policy_is_valid(const struct policy *policy);

/* The `burst` and `queue` that a bucket has if the file sets neither. Other algorithms get zeros.
 */
struct limit limit_with_defaults(const struct algorithm *algorithm, struct limit limit);

/* Fails if the algorithm cannot enforce the count and period that were read from `entry`. */
bool limit_check(const struct source *source, const struct entry *entry,
                 const struct algorithm *algorithm, const struct limit *limit);

/* `record_keys` is returned separately, because its default comes from [ratemap]. */
bool read_policy_section(struct ini *ini, const struct section *section, struct policy *policy,
                         enum flag *record_keys);

/* The same for a section that has only these values. `settings` is "KEY=VALUE:KEY=VALUE". It and
 * `algorithm` may be empty. */
bool read_limit_only(const struct source *source, struct span algorithm, struct span limit,
                     struct span settings, struct policy *policy);

/* Whether it is the name of a policy that a program has defined. See dynamic.h. */
bool is_dynamic_name(struct span name);
