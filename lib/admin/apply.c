/* The public calls that change a region's policies. */
#include <string.h>

#include "admin/change_report.h"
#include "admin/options.h"
#include "admin/reconfigure.h"
#include "base/sized_struct.h"
#include "check/fast_path.h"
#include "region/catalog_plan.h"
#include "region/permissions.h"

static bool dry_run(ratemap *map, const struct config *config, struct reconfiguration *change,
                    ratemap_error *error)
{
    return reconfigure_plan(map, config, change, error) &&
           (!plan_differs(change->before, change->after) ||
            reconfigure_check_space(map, change, error));
}

/* The file's permissions change last, because no other step depends on them. */
static bool apply_to(ratemap *map, const struct config *config,
                     const ratemap_apply_options *options, ratemap_error *error)
{
    bool is_dry = options->flags & RATEMAP_APPLY_DRY_RUN;
    struct reconfiguration change = {0};
    struct permission_change access = {0};

    bool ok =
        (!map->region.is_named ||
         permissions_plan(&map->region, &config->region, &access, error)) &&
        (is_dry ? dry_run(map, config, &change, error) : reconfigure(map, config, &change, error));
    if (ok)
        changes_report(options, change.before.catalog, change.after.catalog);
    reconfiguration_free(&change);

    ok = ok && (is_dry || permissions_apply(&map->region, &access, error));
    if (ok && access.summary.text[0] && options->report)
        options->report(&(ratemap_change){"changed", NULL, access.summary.text, "", NULL},
                        options->context);
    return ok;
}

static bool check_same_region(const ratemap *map, const struct region_settings *stated,
                              ratemap_error *error)
{
    const struct region_settings *own = &map->config.region;

    if (stated->kind == REGION_UNSET ||
        (stated->kind == own->kind &&
         (own->kind == REGION_PRIVATE || !strcmp(stated->path, own->path))))
        return true;
    return fail(error, RATEMAP_ERR_MISMATCH,
                "the policy file names region %s, but %s is open; restart to change regions",
                format_path(stated->kind == REGION_NAMED ? stated->path : "private").text,
                format_path(map->region.name).text);
}

static bool apply_to_open_map(ratemap *map, const ratemap_apply_options *options,
                              ratemap_error *error)
{
    enum region_use use = map->ignores_region_settings ? REGION_IGNORED : REGION_OPTIONAL;
    struct config config;

    if (!map_has_region(map, error) ||
        !options_read_config(&config, options->policy_file, options->policy_text, use, error))
        return false;

    bool ok =
        check_same_region(map, &config.region, error) && apply_to(map, &config, options, error);
    if (ok && !(options->flags & RATEMAP_APPLY_DRY_RUN)) {
        ok = redis_config_set(&map->redis_config, &config, options->policy_file, error);
        if (config.has_redis)
            leader_wake_standbys(&map->region.header->leader_state);
    }
    config_free(&config);
    return ok;
}

/* Another process may create the region first, so the policies are applied after opening it. */
static bool create_and_apply(ratemap *map, const ratemap_apply_options *options,
                             ratemap_error *error)
{
    struct reconfiguration first = {0}, later = {0};
    bool ok = plan_first(&map->config, &first.after, error) &&
              ((options->flags & RATEMAP_APPLY_DRY_RUN) ||
               (region_open(&map->region, &map->config, true, error) &&
                reconfigure(map, &map->config, &later, error)));

    if (ok)
        changes_report(options, NULL, first.after.catalog);
    reconfiguration_free(&first);
    reconfiguration_free(&later);
    return ok;
}

static bool apply_by_name(const ratemap_apply_options *options, ratemap_error *error)
{
    struct config config;
    if (!options_read_config(&config, options->policy_file, options->policy_text, REGION_REQUIRED,
                             error))
        return false;

    ratemap *map = map_new(&config, fast_path_for, error);
    bool ok = map && region_open(&map->region, &map->config, false, error);
    if (ok)
        ok = apply_to(map, &map->config, options, error);
    else if (map && error->code == RATEMAP_ERR_NO_REGION && map->region.is_named)
        ok = create_and_apply(map, options, error);
    ratemap_close(map);
    return ok;
}

int ratemap_apply_with(ratemap *map, const ratemap_apply_options *options, ratemap_error *error)
{
    ratemap_error ignored;
    error = error ? error : &ignored;

    if (!sized_check_options(options, APPLY_OPTIONS_SIZE_MIN, sizeof *options, error))
        return error->code;
    if (options->flags & ~(uint64_t)RATEMAP_APPLY_DRY_RUN)
        fail(error, RATEMAP_ERR_ARGUMENT,
             "unknown bit in options.flags; use only RATEMAP_APPLY_ flags");
    else if (map ? apply_to_open_map(map, options, error) : apply_by_name(options, error))
        *error = (ratemap_error){0};
    return error->code;
}

int ratemap_apply(ratemap *map, const char *policy_file, ratemap_error *error)
{
    ratemap_apply_options options = {.size = sizeof options, .policy_file = policy_file};
    return ratemap_apply_with(map, &options, error);
}

int ratemap_apply_text(ratemap *map, const char *policy_text, ratemap_error *error)
{
    ratemap_apply_options options = {.size = sizeof options, .policy_text = policy_text};
    return ratemap_apply_with(map, &options, error);
}

bool ratemap_differs(ratemap *map)
{
    struct reconfiguration change = {0};
    ratemap_error ignored;
    bool differs = map && map->region.header &&
                   reconfigure_plan(map, &map->config, &change, &ignored) &&
                   plan_differs(change.before, change.after);

    reconfiguration_free(&change);
    return differs;
}
