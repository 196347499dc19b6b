/* Loading a snapshot is a migration. The snapshot is unpacked into a private region, whose tables
 * become the previous tables of the new one. So limits may have changed since it was saved. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "admin/define.h"
#include "admin/denial_list.h"
#include "admin/snapshot.h"
#include "admin/snapshot_file.h"
#include "base/fd.h"
#include "check/fast_path.h"
#include "config/quantity.h"
#include "control/lock.h"
#include "control/record_migration.h"
#include "engine/migrate.h"
#include "fair_share/rate.h"
#include "region/file.h"
#include "region/reboot.h"

/* Takes ownership of `fd`. */
static ratemap *open_unnamed(int fd, const char *name, ratemap_error *error)
{
    ratemap *map = fd >= 0 ? map_new(&(struct config){0}, fast_path_for, error) : NULL;

    if (fd < 0)
        fail_errno(error, "load snapshot into", name);
    if (!map) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    map->region.name = name;
    if (region_attach(&map->region, fd, error) && map_refresh(map, error))
        return map;
    map_free(map);
    return NULL;
}

static ratemap *open_image(const struct snapshot *snapshot, ratemap_error *error)
{
    int fd = above_stdio(memfd_create("ratemap-snapshot", MFD_CLOEXEC));

    if (fd >= 0 && !snapshot_unpack(snapshot, fd, error)) {
        close(fd);
        return NULL;
    }
    return open_unnamed(fd, snapshot->path, error);
}

/* Keys are stored as hashes, so the new region takes over the secret. Its clock starts from the
 * wall clock, so downtime counts as elapsed, but never from before the snapshot. */
static bool take_over_header(int fd, const ratemap *image, const char *path, ratemap_error *error)
{
    const struct region_view *saved = image->region_view;
    struct region_header header;
    uint64_t latest_ns = 0;

    if (!file_read(fd, (struct extent){0, sizeof header}, &header, path, error))
        return false;
    for (uint64_t i = 0; i < saved->revision.catalog->count; i++)
        latest_ns = max_u64(latest_ns, shared_load(&saved->views[i].block->times.clock_bound_ns));
    memcpy(header.secret, image->region.secret, sizeof header.secret);
    header.secret_checksum = hash_checksum(header.secret, sizeof header.secret);
    reboot_init_clock(&header, latest_ns & INT64_MAX);
    return pwrite(fd, &header, sizeof header, 0) == (ssize_t)sizeof header ||
           fail_errno(error, "write region", path);
}

/* Nobody else uses these views, so they may be changed. */
static void load_policies(struct region_view *fresh, const struct region_view *saved,
                          const char *path, struct messages *changes)
{
    for (uint64_t i = 0; i < saved->revision.catalog->count; i++) {
        const struct view *old = view_local(&saved->views[i]);
        const struct view *configured = region_view_find_id(fresh, policy_id(old->salt));

        if (!configured) {
            messages_add(changes, "snapshot %s: dropped policy %s, which is not in the policy file",
                         format_path(path).text, old->policy.name);
            continue;
        }

        struct view *view = (struct view *)view_local(configured);
        shared_store(&view->block->has_credentials, shared_load(&old->block->has_credentials));
        policy_clock_raise_bound(&view->policy_clock, policy_clock_now(&view->policy_clock));
        view->previous = old;
        migrate_all(view);
        if (view->policy.algorithm == ALGORITHM_fair_rate && old->algorithm == view->algorithm)
            rate_load(view, old);
    }
}

static bool load_records(struct region_view *fresh, const struct region_view *saved,
                         const char *path, ratemap_error *error)
{
    if (!saved->records.current.header)
        return true;
    fresh->records.previous = saved->records.current;
    return records_migrate(fresh, error) || fail(error, error->code, "cannot load snapshot %s: %s",
                                                 format_path(path).text, error->message);
}

static bool load_denial_log(const struct region_view *fresh, const struct region_view *saved,
                            ratemap_error *error)
{
    size_t count;
    struct logged_denial *list = denials_in_order(saved->denial_log, &count);

    if (!list)
        return fail_out_of_memory(error);
    for (size_t i = 0; i < count && fresh->denial_log.area; i++) {
        const struct view *view = region_view_find_id(fresh, list[i].details.policy);

        if (view ? view->policy.record_keys : list[i].details.policy == 0)
            denial_log_add(fresh->denial_log, &list[i], true);
    }
    free(list);
    return true;
}

static bool load_into(ratemap *map, int fd, const ratemap *image, ratemap_error *error)
{
    const struct region_settings *settings = &map->config.region;
    const struct region_view *saved = image->region_view;
    ratemap *fresh =
        take_over_header(fd, image, settings->path, error)
            ? open_unnamed(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), settings->path, error)
            : NULL;

    if (!fresh)
        return false;

    /* The region has no name yet, so it needs no lock. */
    struct locked_map locked = {fresh, -1, map_pin(fresh)};
    fresh->config.region = *settings;
    bool ok = define_all_of(&locked, saved->revision.catalog, error) &&
              (!saved->records.current.header || locked_add_records(&locked, error));

    if (ok)
        load_policies(locked.region_view, saved, settings->snapshot, &map->changes);
    ok = ok && load_records(locked.region_view, saved, settings->snapshot, error) &&
         load_denial_log(locked.region_view, saved, error) &&
         (fsync(fd) == 0 || fail_errno(error, "write region", settings->path));
    map_unpin(fresh, locked.region_view);
    map_free(fresh);
    return ok;
}

static bool load(int fd, void *context, ratemap_error *error)
{
    ratemap *map = context;
    const char *path = map->config.region.snapshot;
    struct snapshot snapshot;

    if (!snapshot_open(&snapshot, path, error))
        return false;
    if (!snapshot.bytes)
        return true;

    ratemap *image = open_image(&snapshot, error);
    uint64_t age_seconds = subtract_or_zero(clock_wall(), snapshot.header.saved_ns) / NS_PER_SECOND;
    snapshot_close(&snapshot);
    if (!image)
        return error->code == RATEMAP_ERR_DAMAGED &&
               fail_snapshot_damaged(path, "is damaged", error);

    bool ok = check_all_known(image, image->region_view->revision.catalog, error) &&
              load_into(map, fd, image, error);
    if (ok)
        messages_add(&map->changes, "loaded snapshot %s, which was saved %s seconds ago",
                     format_path(path).text, format_decimal(age_seconds, 1).text);
    map_free(image);
    return ok;
}

struct region_filler snapshot_filler(ratemap *map)
{
    return (struct region_filler){map->config.region.snapshot[0] ? load : NULL, map};
}
