/* The [ratemap] section: where the region is, who may use it, and its defaults. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "config/dynamic.h"

#define NO_OWNER ((uid_t)-1)
#define NO_GROUP ((gid_t)-1)

#define DEFAULT_MAX_RECORDS   10000
#define DEFAULT_MAX_AUTO_BANS 10000
#define DEFAULT_DENIAL_LOG    4096
#define DEFAULT_OWNED_PERMITS 4096

#define RECORDS_MAX       100000000
#define DENIAL_LOG_MAX    1000000
#define OWNED_PERMITS_MAX 1000000

enum region_kind { REGION_UNSET, REGION_PRIVATE, REGION_NAMED };

/* These numbers are stored in regions. */
enum clock_choice { CLOCK_CHOICE_AUTO = 0, CLOCK_CHOICE_SYSTEM = 1 };

extern const char *const clock_choice_names[2];

/* The values of `reconfigure`, indexed by `is_apply_only`. */
extern const char *const reconfigure_names[2];

/* The size of a part that a region can do without. */
struct optional_size {
    uint64_t count; /* 0 for none */
    bool is_set;    /* by the file */
};

struct region_settings {
    enum region_kind kind;
    char path[PATH_MAX];
    mode_t mode;
    uid_t owner;
    gid_t group;
    bool has_mode;
    enum clock_choice clock;
    bool has_clock;
    enum flag record_keys; /* the default for policies */
    bool is_apply_only;    /* an open must not change the live region */
    unsigned reconfigure_line;
    char snapshot[PATH_MAX]; /* or "" */
    uint64_t max_records;    /* this and the next are 0 unless the file sets them */
    uint64_t max_auto_bans;
    struct optional_size denial_log, max_owned_permits;
    struct dynamic_settings dynamic;
};

/* Whether a reboot is known to remove the region. */
bool region_is_in_memory(const struct region_settings *region);

/* `owner` and `group` are ignored unless `reads_accounts` is set. */
bool read_ratemap_section(struct ini *ini, bool reads_accounts, struct region_settings *region);
