#include "lifecycle.h"

#include "../../tools/common/errors.h"
#include "../../tools/common/policy_file.h"
#include "syncer.h"

#define RETRY_MS 1000

struct limiter limiter;

static const struct main_conf *current;
static bool is_private;
static uid_t region_owner;

static bool has_failed;
static ngx_msec_t failed_at_ms;
static error_set logged_causes;

static const char *policy_file(void)
{
    return (const char *)current->file.data;
}

static void start_pause(void)
{
    has_failed = true;
    failed_at_ms = ngx_current_msec;
}

void limiter_close(void)
{
    if (!limiter.map)
        return;
    syncer_stop(limiter.map);
    ratemap_close(limiter.map);
    limiter = (struct limiter){NULL, limiter.era + 1};
}

static void replace_map(uint64_t flags, ngx_log_t *log)
{
    ratemap_error error;
    ratemap *map = policy_file_open(policy_file(), flags, &error);

    limiter_close();
    limiter = (struct limiter){map, limiter.era + 1};
    if (map)
        logged_causes = 0;
    else
        start_pause();
    if (error.code && error_is_news(&logged_causes, error.code))
        ngx_log_error(NGX_LOG_ERR, log, 0, "ratemap: %s: %s",
                      map ? "keeping the live policies" : "cannot open the limiter", error.message);
}

void limiter_configure(const struct main_conf *conf, ngx_log_t *log)
{
    bool keeps_map = conf && conf->is_private && is_private && limiter.map;
    ratemap_error error;
    struct stat region;

    current = conf;
    is_private = conf && conf->is_private;
    has_failed = false;
    logged_causes = 0;

    /* A private region has no name by which to find its counts again. */
    if (!conf)
        limiter_close();
    else if (!keeps_map)
        replace_map(RATEMAP_OPEN_OR_ATTACH, log);
    else if (ratemap_apply(limiter.map, policy_file(), &error) != RATEMAP_OK)
        ngx_log_error(NGX_LOG_ERR, log, 0, "ratemap: keeping the live policies: %s", error.message);

    const char *path = limiter.map ? ratemap_region_path(limiter.map) : NULL;
    region_owner = path && stat(path, &region) == 0 ? region.st_uid : geteuid();
}

/* The master would refuse a region that a worker had made for another owner, and a private one
 * would be that worker's alone. */
static uint64_t flags_for_worker(void)
{
    return geteuid() == region_owner && !is_private ? RATEMAP_OPEN_OR_ATTACH
                                                    : RATEMAP_OPEN_ATTACH_ONLY;
}

void limiter_prepare(void)
{
    ratemap_error error;

    if (!current || (has_failed && ngx_current_msec - failed_at_ms < RETRY_MS))
        return;

    if (!limiter.map) {
        replace_map(flags_for_worker(), ngx_cycle->log);
        if (limiter.map)
            ngx_log_error(NGX_LOG_NOTICE, ngx_cycle->log, 0, "ratemap: the limiter works again");
    }
    if (limiter.map && ratemap_sync_is_wanted(limiter.map) && !syncer_start(limiter.map, &error)) {
        start_pause();
        if (error_is_news(&logged_causes, error.code))
            ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "ratemap: cannot start a syncer: %s",
                          error.message);
    }
}

/* The master does not look at its map between reloads. */
void limiter_inherit(void)
{
    ratemap_error error;

    if (limiter.map && ratemap_health(limiter.map, NULL) == RATEMAP_ERR_DESTROYED)
        limiter_close();
    if (limiter.map && policy_file_is_bad(policy_file(), &error))
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "ratemap: keeping the live policies: %s",
                      error.message);
    limiter_prepare();
}

void limiter_fail(int error, ngx_log_t *log)
{
    if (error_is_news(&logged_causes, error))
        ngx_log_error(NGX_LOG_ERR, log, 0, "ratemap: cannot check: %s", ratemap_strerror(error));
    if (error == RATEMAP_ERR_DESTROYED)
        limiter_close();
}
