#include "config/ratemap_section.h"

#include <grp.h>
#include <libgen.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "config/quantity.h"

#define NAMED_REGION_PREFIX "/dev/shm/ratemap."

/* A group's record lists its members, and can be large. */
#define ACCOUNT_RECORD_BYTES ((size_t)1024 * 1024)

enum {
    KEY_REGION,
    KEY_MODE,
    KEY_OWNER,
    KEY_GROUP,
    KEY_RECORD_KEYS,
    KEY_CLOCK,
    KEY_RECONFIGURE,
    KEY_SNAPSHOT,
    KEY_MAX_RECORDS,
    KEY_MAX_AUTO_BANS,
    KEY_DENIAL_LOG,
    KEY_MAX_OWNED_PERMITS,
    KEY_DYNAMIC_KEYS,
    KEY_MAX_DYNAMIC_POLICIES,
};

const char *const clock_choice_names[] = {
    [CLOCK_CHOICE_AUTO] = "auto", [CLOCK_CHOICE_SYSTEM] = "system"};

const char *const reconfigure_names[] = {[false] = "open", [true] = "apply"};

static bool read_region(const struct source *source, const struct entry *entry,
                        struct region_settings *region)
{
    struct span value = entry->value;

    if (entry->line == 0)
        return true;
    if (span_is(value, "private")) {
        region->kind = REGION_PRIVATE;
        return true;
    }

    bool is_path = value.start[0] == '/' && value.start[value.length - 1] != '/';
    if (!is_path && !is_name(value))
        return fail_entry(source, entry,
                          "must be a name (" NAME_RULE "), a file's absolute path, or private");
    if (value.length >= sizeof region->path)
        return fail_entry(source, entry, "is too long; a path has at most %d bytes", PATH_MAX - 1);

    region->kind = REGION_NAMED;
    snprintf(region->path, sizeof region->path, "%s%.*s", is_path ? "" : NAMED_REGION_PREFIX,
             (int)value.length, value.start);
    return true;
}

static bool read_mode(const struct source *source, const struct entry *entry, mode_t *mode)
{
    uint64_t bits;

    if (entry->line == 0)
        return true;
    if (!span_read_octal(entry->value, 0777, &bits) || (bits & 0600) != 0600)
        return fail_entry(source, entry,
                          "must be octal and let the owner read and write, like 0600 or 0660");
    *mode = (mode_t)bits;
    return true;
}

typedef bool account_finder(const char *name, char *scratch, uint32_t *id);

static bool find_user(const char *name, char *scratch, uint32_t *id)
{
    struct passwd record, *found = NULL;
    getpwnam_r(name, &record, scratch, ACCOUNT_RECORD_BYTES, &found);
    if (found)
        *id = found->pw_uid;
    return found != NULL;
}

static bool find_group(const char *name, char *scratch, uint32_t *id)
{
    struct group record, *found = NULL;
    getgrnam_r(name, &record, scratch, ACCOUNT_RECORD_BYTES, &found);
    if (found)
        *id = found->gr_gid;
    return found != NULL;
}

static bool read_account(const struct source *source, const struct entry *entry,
                         account_finder *find, uint32_t *id)
{
    uint64_t number;

    if (entry->line == 0)
        return true;
    if (span_read_number(entry->value, UINT32_MAX - 1, &number)) {
        *id = (uint32_t)number;
        return true;
    }

    char *name = strndup(entry->value.start, entry->value.length);
    char *scratch = malloc(ACCOUNT_RECORD_BYTES);
    bool has_memory = name && scratch;
    bool found = has_memory && find(name, scratch, id);
    free(scratch);
    free(name);
    if (!has_memory)
        return fail_out_of_memory(source->error);
    return found ||
           fail_entry(source, entry, "is unknown on this host; write an existing name or a number");
}

static bool read_reconfigure(const struct source *source, const struct entry *entry,
                             struct region_settings *region)
{
    size_t chosen = 0;

    if (!entry_choose(source, entry, reconfigure_names, COUNT_OF(reconfigure_names), &chosen))
        return false;
    region->is_apply_only = chosen;
    region->reconfigure_line = entry->line;
    if (region->is_apply_only && region->kind == REGION_PRIVATE)
        warn_entry(source, entry,
                   "has no effect on a private region, which each start or reload sets from the "
                   "file; give the region a name");
    return true;
}

static bool read_snapshot(const struct source *source, const struct entry *entry,
                          struct region_settings *region)
{
    struct span value = entry->value;

    if (entry->line == 0)
        return true;
    if (value.start[0] != '/' || value.start[value.length - 1] == '/' ||
        !span_copy(region->snapshot, sizeof region->snapshot, value))
        return fail_entry(source, entry,
                          "must be a file's absolute path, like /var/lib/ratemap/api.snapshot");
    if (strcmp(region->snapshot, region->path) == 0)
        return fail_entry(source, entry, "is the region's own file; choose another path");
    if (region->kind == REGION_PRIVATE)
        warn_entry(source, entry, "is never loaded into a private region; give the region a name");
    return true;
}

static bool read_optional_size(const struct source *source, const struct entry *entry, uint64_t max,
                               struct optional_size *size)
{
    size->is_set = entry->line != 0;
    if (entry->line == 0 || !(span_is(entry->value, "off") || span_is(entry->value, "0")))
        return entry_count(source, entry, max, &size->count);
    size->count = 0;
    return true;
}

bool region_is_in_memory(const struct region_settings *region)
{
    char path[sizeof region->path];
    struct statfs system;

    if (region->kind != REGION_NAMED)
        return region->kind == REGION_PRIVATE;
    memcpy(path, region->path, sizeof path);
    return statfs(dirname(path), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool read_ratemap_section(struct ini *ini, bool reads_accounts, struct region_settings *region)
{
    const struct source *source = ini->source;
    size_t clock = CLOCK_CHOICE_AUTO;
    struct entry entries[] = {
        [KEY_REGION] = {.key = "region"},
        [KEY_MODE] = {.key = "mode"},
        [KEY_OWNER] = {.key = "owner"},
        [KEY_GROUP] = {.key = "group"},
        [KEY_RECORD_KEYS] = {.key = "record_keys"},
        [KEY_CLOCK] = {.key = "clock"},
        [KEY_RECONFIGURE] = {.key = "reconfigure"},
        [KEY_SNAPSHOT] = {.key = "snapshot"},
        [KEY_MAX_RECORDS] = {.key = "max_records"},
        [KEY_MAX_AUTO_BANS] = {.key = "max_auto_bans"},
        [KEY_DENIAL_LOG] = {.key = "denial_log"},
        [KEY_MAX_OWNED_PERMITS] = {.key = "max_owned_permits"},
        [KEY_DYNAMIC_KEYS] = {.key = "dynamic_keys"},
        [KEY_MAX_DYNAMIC_POLICIES] = {.key = "max_dynamic_policies"},
    };

    if (!ini_read_entries(ini, entries, COUNT_OF(entries)) ||
        !read_region(source, &entries[KEY_REGION], region) ||
        (reads_accounts &&
         (!read_account(source, &entries[KEY_OWNER], find_user, &region->owner) ||
          !read_account(source, &entries[KEY_GROUP], find_group, &region->group))) ||
        !read_mode(source, &entries[KEY_MODE], &region->mode) ||
        !read_reconfigure(source, &entries[KEY_RECONFIGURE], region) ||
        !read_snapshot(source, &entries[KEY_SNAPSHOT], region) ||
        !entry_count(source, &entries[KEY_MAX_RECORDS], RECORDS_MAX, &region->max_records) ||
        !entry_count(source, &entries[KEY_MAX_AUTO_BANS], RECORDS_MAX, &region->max_auto_bans) ||
        !read_optional_size(source, &entries[KEY_DENIAL_LOG], DENIAL_LOG_MAX,
                            &region->denial_log) ||
        !read_optional_size(source, &entries[KEY_MAX_OWNED_PERMITS], OWNED_PERMITS_MAX,
                            &region->max_owned_permits) ||
        !entry_count(source, &entries[KEY_DYNAMIC_KEYS], KEYS_MAX, &region->dynamic.keys) ||
        !entry_count(source, &entries[KEY_MAX_DYNAMIC_POLICIES], POLICIES_MAX,
                     &region->dynamic.max_policies) ||
        !entry_flag(source, &entries[KEY_RECORD_KEYS], &region->record_keys) ||
        !entry_choose(source, &entries[KEY_CLOCK], clock_choice_names, COUNT_OF(clock_choice_names),
                      &clock))
        return false;
    region->clock = (enum clock_choice)clock;
    region->has_clock = entries[KEY_CLOCK].line != 0;
    region->has_mode = entries[KEY_MODE].line != 0;
    return true;
}
