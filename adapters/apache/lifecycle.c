/* The parent opens the region, with its privileges, and children inherit the map.
 *
 *   (A) Only a real start or restart changes the region. `-t`, and the process that only signals
 *       for `-k`, run check_config and never post_config.
 *   (B) Only `-t` fails in check_config, so that a bad file does not keep `-k stop` from working.
 *   (C) Nothing fails in a restart, because the server would exit.
 */
#include "lifecycle.h"

#include "../../tools/common/policy_file.h"
#include "directives.h"

/* Outlives restarts, as the module is never unloaded. It is closed once it has a successor. */
static ratemap *held;

ratemap *parent_map(void)
{
    return held;
}

static bool is_first_reading(void)
{
    return ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG;
}

static const char *find_unknown_policy(ratemap *map, apr_pool_t *pool)
{
    for (int i = 0; i < settings.limits->nelts; i++) {
        const struct limit *limit = APR_ARRAY_IDX(settings.limits, i, struct limit *);
        if (limit->literal_policy && !ratemap_find(map, limit->literal_policy))
            return apr_psprintf(pool, "%s: there is no [policy %s] in %s; add it, or name another",
                                limit->place, limit->literal_policy, settings.policy_file);
    }
    return NULL;
}

struct review {
    const char *fault; /* NULL if there is none */
    bool is_in_directives;
};

static struct review review_configuration(apr_pool_t *pool)
{
    ratemap_error error;

    if (!settings.policy_file && !settings.first_use)
        return (struct review){0};
    if (!settings.policy_file)
        return (struct review){apr_psprintf(pool, "%s: Ratemap has no policy file; add %s",
                                            settings.first_use, "RatemapConfig FILE"),
                               true};

    ratemap *map = policy_file_open(settings.policy_file, RATEMAP_OPEN_VALIDATE_ONLY, &error);
    if (!map)
        return (struct review){apr_pstrdup(pool, error.message), false};

    const char *fault = find_unknown_policy(map, pool);
    ratemap_close(map);
    return (struct review){fault, fault != NULL};
}

/* No log is open yet, so this reaches the terminal. */
int parent_check_config(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch,
                        server_rec *server)
{
    (void)config_pool, (void)log_pool, (void)server;

    const char *fault = is_first_reading() ? review_configuration(scratch).fault : NULL;
    if (!fault)
        return OK;
    ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_ERR, 0, NULL, "mod_ratemap: %s", fault);
    return ap_state_query(AP_SQ_RUN_MODE) == AP_SQ_RM_CONFIG_TEST ? !OK : OK; /* (B) */
}

static void hold(ratemap *map)
{
    ratemap_close(held);
    held = map;
}

static bool is_private(const ratemap *map)
{
    return map && !ratemap_region_path(map);
}

/* Nothing but the map leads to a private region, so its counts last only if the map does. */
static bool keeps_private_region(void)
{
    ratemap *next = is_private(held)
                        ? policy_file_open(settings.policy_file, RATEMAP_OPEN_VALIDATE_ONLY, NULL)
                        : NULL;
    bool keeps = is_private(next);

    ratemap_close(next);
    return keeps;
}

static void follow_file(ratemap_error *error)
{
    if (keeps_private_region()) {
        ratemap_apply(held, settings.policy_file, error);
        return;
    }

    ratemap *map = policy_file_open(settings.policy_file, RATEMAP_OPEN_OR_ATTACH, error);
    if (map || (held && ratemap_health(held, NULL) == RATEMAP_ERR_DESTROYED))
        hold(map);
}

int parent_post_config(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch,
                       server_rec *server)
{
    struct review review = review_configuration(scratch);
    ratemap_error error = {0};

    (void)config_pool, (void)log_pool;
    if (review.is_in_directives) {
        ap_log_error(APLOG_MARK, APLOG_ERR, 0, server, "%s", review.fault);
        if (is_first_reading())
            return !OK;
    }

    if (settings.policy_file)
        follow_file(&error);
    else
        hold(NULL);

    if (error.code != 0 && !held) {
        ap_log_error(APLOG_MARK, APLOG_CRIT, 0, server, "there are no policies to enforce: %s",
                     error.message);
        return is_first_reading() ? !OK : OK; /* (C) */
    }
    if (error.code != 0 && !is_first_reading()) /* a start reads the configuration twice */
        ap_log_error(APLOG_MARK, APLOG_ERR, 0, server, "keeping the live policies: %s",
                     error.message);
    return OK;
}
