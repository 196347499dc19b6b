/* How a policy's limit is shared between hosts: `scope`, `lease`, `overdraft`, `on_unreachable`. */
#pragma once

#include "algorithm/algorithm.h"
#include "config/ini.h"

/* In tokens, for both `lease` and `overdraft`. */
#define LEASE_TOKENS_MAX (THOUSAND * MILLION)

/* These numbers are stored in regions. */
enum lease_kind {
    LEASE_NONE = 0, /* scope = host */
    LEASE_AUTO = 1,
    LEASE_FIXED = 2,
    LEASE_OFF = 3,
};

/* The value of `on_unreachable`. These numbers are stored in regions. */
enum fallback {
    FALLBACK_LOCAL = 0,
    FALLBACK_ALLOW = 1,
    FALLBACK_DENY = 2,
};

extern const char *const lease_names[4];
extern const char *const fallback_names[3];

/* This struct is part of the region format. It is all zeros for scope = host. */
struct sharing {
    uint32_t lease;
    uint32_t fallback;
    uint64_t lease_milli;
    uint64_t overdraft_milli;
};

static inline bool sharing_is_cluster(const struct sharing *sharing)
{
    return sharing->lease != LEASE_NONE;
}

static inline bool sharing_is_leased(const struct sharing *sharing)
{
    return sharing->lease == LEASE_AUTO || sharing->lease == LEASE_FIXED;
}

const char *scope_name(const struct sharing *sharing);

struct sharing_entries {
    const struct entry *limit, *scope, *lease, *overdraft, *on_unreachable;
};

bool read_sharing(const struct source *source, struct sharing_entries entries,
                  const struct algorithm *algorithm, const struct limit *limit,
                  struct sharing *sharing);

/* Whether the parser could have produced it. This guards against a damaged catalog. */
bool sharing_is_valid(const struct sharing *sharing, const struct algorithm *algorithm,
                      const struct limit *limit);

/* One host's share of a limit, for `on_unreachable = local`. */
struct limit limit_share(const struct algorithm *algorithm, const struct limit *limit,
                         uint64_t hosts);
