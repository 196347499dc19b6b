/* Keeps one ratemap_worker per policy file between requests, and enforces open_basedir. */
#include "php_ratemap.h"

#include <SAPI.h>
#include <pthread.h>

/* The cache is bounded because a site may deploy each release to a new directory. */
enum { CACHE_SIZE = 32 };

struct cache_entry {
    char *file;
    ratemap_worker *worker;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cache_entry cache[CACHE_SIZE]; /* most recently used first */

static void evict(struct cache_entry *entry)
{
    ratemap_worker_close(entry->worker);
    pefree(entry->file, true);
    *entry = (struct cache_entry){0};
}

void workers_close_all(void)
{
    for (size_t i = 0; i < CACHE_SIZE; i++)
        evict(&cache[i]);
}

/* Returns a new reference to the file's worker, or NULL if memory runs out. */
static ratemap_worker *find_worker(const char *file)
{
    ratemap_worker_options options = {sizeof options, .policy_file = file,
                                      .flags = RATEMAP_WORKER_CLOSE_EARLY, .queue = log_queue};
    size_t index = 0;

    pthread_mutex_lock(&cache_lock);
    while (index < CACHE_SIZE - 1 && cache[index].worker && strcmp(cache[index].file, file) != 0)
        index++;

    struct cache_entry entry = cache[index];
    if (!entry.worker || strcmp(entry.file, file) != 0) {
        evict(&entry);
        entry = (struct cache_entry){pestrdup(file, true), ratemap_worker_create(&options)};
    }
    memmove(&cache[1], &cache[0], index * sizeof *cache);
    cache[0] = entry;
    if (entry.worker)
        ratemap_worker_retain(entry.worker);
    pthread_mutex_unlock(&cache_lock);
    return entry.worker;
}

/* A script may have written a policy file that it names, so open_basedir applies to that file. */
static bool is_restricted(const struct limiter *limiter)
{
    return limiter->file && PG(open_basedir) && *PG(open_basedir);
}

bool worker_may_access(const struct limiter *limiter, const char *path, ratemap_error *error)
{
    if (!is_restricted(limiter) || !path || php_check_open_basedir_ex(path, false) == 0)
        return true;
    return error_set(
        error, RATEMAP_ERR_PERMISSION,
        "%s is outside open_basedir; add it there, or name the policy file in ratemap.config",
        path);
}

/* Opening creates or changes the region, and may load the snapshot, so check their paths first. An
 * invalid file does none of that. */
static bool may_open_region(const struct limiter *limiter, ratemap_error *error)
{
    ratemap_options options = {sizeof options, .policy_file = ZSTR_VAL(limiter->file),
                               .flags = RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap *map = ratemap_open_with(&options, NULL);
    bool is_allowed = !map || (worker_may_access(limiter, ratemap_region_path(map), error) &&
                               worker_may_access(limiter, ratemap_snapshot_path(map), error));

    ratemap_close(map);
    return is_allowed;
}

static bool attach(struct limiter *limiter, ratemap_error *error)
{
    const char *file = limiter->file ? ZSTR_VAL(limiter->file) : RATEMAP_G(config);

    if (!file || !*file)
        return error_set(error, RATEMAP_ERR_CONFIG,
                         "no policy file; set ratemap.config, or pass one to Ratemap\\Limiter");
    if (*file != '/') /* it would depend on the script's directory */
        return error_set(error, RATEMAP_ERR_CONFIG,
                         "ratemap.config is \"%s\"; write an absolute path", file);
    if (!worker_may_access(limiter, file, error))
        return false;
    if (!limiter->worker && !(limiter->worker = find_worker(file)))
        return error_set(error, RATEMAP_ERR_MEMORY, "%s: out of memory", file);

    /* Without a reference, only the lock keeps another thread from closing the map. */
    pthread_mutex_lock(&cache_lock);
    unsigned open = ratemap_worker_needs(limiter->worker, NULL) & RATEMAP_WORKER_NEEDS_OPEN;
    pthread_mutex_unlock(&cache_lock);
    if (open && is_restricted(limiter) && !may_open_region(limiter, error)) {
        /* After a split brain there is still the old region, which is better than no limit. */
        if (!(limiter->ref = ratemap_worker_acquire(limiter->worker, NULL)))
            return false;
        log_once("cannot move to the new region: %s", error->message);
        return worker_may_access(limiter, ratemap_region_path(limiter->ref->map), error);
    }

    /* The lock makes other threads wait for the open instead of failing. */
    pthread_mutex_lock(&cache_lock);
    if (ratemap_worker_prepare(limiter->worker, open, error) == RATEMAP_OK)
        limiter->ref = ratemap_worker_acquire(limiter->worker, error);
    pthread_mutex_unlock(&cache_lock);
    if (!limiter->ref)
        return false;

    const char *region = ratemap_region_path(limiter->ref->map);
    if (open && !region && (limiter->given.headers || strcmp(sapi_module.name, "cli") != 0))
        log_once("%s: the region is private, so each worker counts separately; name the region to "
                 "share the limits",
                 file);

    /* A script with a different open_basedir may have opened the region. */
    return worker_may_access(limiter, region, error);
}

static void detach(struct limiter *limiter)
{
    ratemap_worker_ref_release(limiter->ref);
    limiter->ref = NULL;
}

bool worker_prepare(struct limiter *limiter, ratemap_error *error)
{
    /* A long-running script keeps its limiter, which must also move after a split brain. */
    if (limiter->ref && ratemap_worker_needs(limiter->worker, limiter->ref) &
                            (RATEMAP_WORKER_NEEDS_REF | RATEMAP_WORKER_NEEDS_OPEN))
        detach(limiter);
    if (!limiter->ref && !attach(limiter, error)) {
        detach(limiter);
        log_flush();
        return false;
    }

    if (UNEXPECTED(ratemap_worker_needs(limiter->worker, limiter->ref) &
                   RATEMAP_WORKER_NEEDS_SYNCER)) {
        /* A script's own file could make a syncer send any `password_file` to any `url`. */
        if (is_restricted(limiter))
            log_once("under open_basedir, only the file in ratemap.config gets a syncer; name it "
                     "there, or run ratemap sync");
        else
            ratemap_worker_prepare(limiter->worker, RATEMAP_WORKER_NEEDS_SYNCER, error);
    }
    log_flush();
    return true;
}
