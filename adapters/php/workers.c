#include "maps.h"

#include <SAPI.h>
#include <pthread.h>

#include "../../tools/common/clock.h"
#include "../../tools/common/policy_file.h"
#include "failure.h"
#include "logging.h"

/* A site that deploys to a new directory each time names a new file each time. */
enum { FILES_MAX = 32 };

struct policy_file {
    struct shared_map *shared; /* NULL if it has never been opened */
    int64_t next_open_ns;
    ratemap_error error; /* why it is not open, if it is not */
    char path[];
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static struct policy_file *files[FILES_MAX]; /* the latest used first */

struct shared_map *maps_keep(struct shared_map *shared)
{
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void maps_drop(struct shared_map *shared)
{
    if (shared && atomic_fetch_sub(&shared->references, 1) == 1) {
        ratemap_close(shared->map);
        pefree(shared, true);
    }
}

int maps_say_destroyed(const char *file, ratemap_error *error)
{
    return failure_set(error, RATEMAP_ERR_DESTROYED,
                       "%s: its region was destroyed; run ratemap apply to make another", file);
}

static void forget_file(struct policy_file *file)
{
    if (file)
        maps_drop(file->shared);
    pefree(file, true);
}

static struct policy_file *find_file(const char *path)
{
    size_t place = 0;

    while (place < FILES_MAX - 1 && files[place] && strcmp(files[place]->path, path) != 0)
        place++;

    struct policy_file *file = files[place];
    if (!file || strcmp(file->path, path) != 0) {
        size_t size = strlen(path) + 1;

        forget_file(file);
        file = pecalloc(1, sizeof *file + size, true);
        memcpy(file->path, path, size);
        failure_set(&file->error, RATEMAP_ERR_NO_REGION, "%s is not open yet", path);
    }
    for (; place > 0; place--)
        files[place] = files[place - 1];
    files[0] = file;
    return file;
}

static bool is_open(const struct policy_file *file)
{
    return file->shared && !atomic_load(&file->shared->is_destroyed);
}

/* Leaves in `warning` what should be logged although it worked. */
static void try_to_open(struct policy_file *file, ratemap_error *warning)
{
    /* Whoever destroyed a region meant it, so wait for another to be made. */
    uint64_t flags = file->shared ? RATEMAP_OPEN_ATTACH_ONLY : RATEMAP_OPEN_OR_ATTACH;
    ratemap *map = policy_file_open(file->path, flags, &file->error);

    if (!map) {
        if (file->shared && file->error.code == RATEMAP_ERR_NO_REGION)
            maps_say_destroyed(file->path, &file->error);
        file->next_open_ns = steady_ns() + NS_PER_SECOND;
        return;
    }

    if (file->error.code != RATEMAP_OK)
        failure_set(warning, file->error.code, "keeping the live policies: %s",
                    file->error.message);
    else if (!ratemap_region_path(map) && strcmp(sapi_module.name, "cli") != 0)
        failure_set(warning, RATEMAP_ERR_CONFIG,
                    "%s: each worker has a private region to itself; name one to share the limits",
                    file->path);

    maps_say_destroyed(file->path, &file->error); /* all that can go wrong with it now */
    maps_drop(file->shared);
    file->shared = pemalloc(sizeof *file->shared, true);
    *file->shared = (struct shared_map){.map = map, .references = 1};
}

static bool is_due(const struct policy_file *file)
{
    return !is_open(file) && steady_ns() >= file->next_open_ns;
}

static bool would_open(const char *path)
{
    pthread_mutex_lock(&files_lock);
    bool would = is_due(find_file(path));
    pthread_mutex_unlock(&files_lock);
    return would;
}

static bool take_reference(const char *path, bool may_open, struct shared_map **shared,
                           ratemap_error *error)
{
    ratemap_error warning;

    warning.code = RATEMAP_OK;
    pthread_mutex_lock(&files_lock);
    struct policy_file *file = find_file(path);
    if (may_open && is_due(file))
        try_to_open(file, &warning);
    *shared = is_open(file) ? maps_keep(file->shared) : NULL;
    if (!*shared)
        *error = file->error;
    pthread_mutex_unlock(&files_lock);

    if (warning.code != RATEMAP_OK)
        logging_once(warning.message);
    return *shared != NULL;
}

static bool is_within_basedir(const char *path, ratemap_error *error)
{
    if (!path || php_check_open_basedir_ex(path, false) == 0)
        return true;
    failure_set(error, RATEMAP_ERR_PERMISSION,
                "%s is outside open_basedir; add it there, or name the policy file in "
                "ratemap.config",
                path);
    return false;
}

/* Opening would make or change the region, so look first. A bad file can do neither. */
static bool names_region_within_basedir(const char *path, ratemap_error *error)
{
    ratemap *map = policy_file_open(path, RATEMAP_OPEN_VALIDATE_ONLY, error);
    bool is_within = !map || is_within_basedir(ratemap_region_path(map), error);

    ratemap_close(map);
    return is_within;
}

bool maps_open(const char *file, bool is_confined, struct shared_map **shared, ratemap_error *error)
{
    if (!is_confined)
        return take_reference(file, true, shared, error);
    if (!is_within_basedir(file, error))
        return false;

    bool may_open = would_open(file);
    if ((may_open && !names_region_within_basedir(file, error)) ||
        !take_reference(file, may_open, shared, error))
        return false;

    /* Another script, with another open_basedir, may have opened it. */
    if (is_within_basedir(ratemap_region_path((*shared)->map), error))
        return true;
    maps_drop(*shared);
    *shared = NULL;
    return false;
}

void maps_start_syncer(struct shared_map *shared)
{
    ratemap_sync_options options = {sizeof options, .report = logging_post};
    ratemap_error error;
    ratemap_error warning;

    if (steady_ns() < atomic_load(&shared->next_sync_ns) ||
        ratemap_sync_start(shared->map, &options, &error) == RATEMAP_OK)
        return;
    atomic_store(&shared->next_sync_ns, steady_ns() + NS_PER_SECOND);
    failure_set(&warning, error.code, "cannot start a syncer: %s", error.message);
    logging_once(warning.message);
}

void maps_close_all(void)
{
    for (size_t i = 0; i < FILES_MAX; i++) {
        forget_file(files[i]);
        files[i] = NULL;
    }
}
