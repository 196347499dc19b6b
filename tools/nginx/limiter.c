#include "limiter.h"

#include "syncer.h"

#define RETRY_MS 1000

struct limiter limiter;

static const struct main_conf *current;
static bool is_private;
static uid_t region_owner;

static bool has_failed;
static ngx_msec_t failed_at_ms;
static uint64_t logged_causes;

static bool is_news(int error)
{
    uint64_t cause = UINT64_C(1) << ((unsigned)-error % 64);
    bool is_logged = logged_causes & cause;

    logged_causes |= cause;
    return !is_logged;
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
    ratemap_options options = {sizeof options, (const char *)current->file.data, NULL, flags};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    limiter_close();
    limiter = (struct limiter){map, limiter.era + 1};
    if (map)
        logged_causes = 0;
    else
        start_pause();
    if (error.code && is_news(error.code))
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
    else if (ratemap_apply(limiter.map, (const char *)conf->file.data, &error) != RATEMAP_OK)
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
        if (is_news(error.code))
            ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "ratemap: cannot start a syncer: %s",
                          error.message);
    }
}

/* The worker does not need the file, but the next reload or start would fail on it. */
static void warn_if_file_is_bad(void)
{
    const char *file = (const char *)current->file.data;
    ratemap_options options = {sizeof options, file, NULL, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;

    if (access(file, R_OK) != 0)
        return;
    ratemap_close(ratemap_open_with(&options, &error));
    if (error.code == RATEMAP_ERR_CONFIG)
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "ratemap: keeping the live policies: %s",
                      error.message);
}

/* The master does not look at its map between reloads. */
void limiter_inherit(void)
{
    if (limiter.map && ratemap_health(limiter.map, NULL) == RATEMAP_ERR_DESTROYED)
        limiter_close();
    if (limiter.map)
        warn_if_file_is_bad();
    limiter_prepare();
}

void limiter_fail(int error, ngx_log_t *log)
{
    if (is_news(error))
        ngx_log_error(NGX_LOG_ERR, log, 0, "ratemap: cannot check: %s", ratemap_strerror(error));
    if (error == RATEMAP_ERR_DESTROYED)
        limiter_close();
}
