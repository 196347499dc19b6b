/* Bringing a live region's mode, owner and group up to date. What the file leaves out stays. */
#pragma once

#include "base/error.h"
#include "region/region.h"

/* All zeros changes nothing. */
struct access_change {
    bool sets_mode;
    bool sets_accounts;
    mode_t mode;
    uid_t owner;
    gid_t group;
    struct formatted summary;
};

/* Refuses a change that the caller plainly may not make. */
bool access_plan(const struct region *region, const struct region_settings *wanted,
                 struct access_change *change, ratemap_error *error);
bool access_change(const struct region *region, const struct access_change *change,
                   ratemap_error *error);
