/* Updating a live region's mode, owner and group. What the policy file omits is left unchanged. */
#pragma once

#include "base/error.h"
#include "region/region.h"

/* A zeroed struct changes nothing. */
struct permission_change {
    bool sets_mode;
    bool sets_accounts;
    mode_t mode;
    uid_t owner;
    gid_t group;
    struct formatted summary;
};

/* Fails early if the caller is clearly not permitted to make the change. */
bool permissions_plan(const struct region *region, const struct region_settings *wanted,
                      struct permission_change *change, ratemap_error *error);
bool permissions_apply(const struct region *region, const struct permission_change *change,
                       ratemap_error *error);
