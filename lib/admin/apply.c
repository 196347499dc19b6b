/* The public calls that change a region's policies. */
#include <string.h>

#include "admin/change_report.h"
#include "admin/options.h"
#include "admin/reconfigure.h"
#include "admin/snapshot.h"
#include "base/sized_struct.h"
#include "check/fast_path.h"
#include "region/catalog_plan.h"
#include "region/create.h"
#include "region/permissions.h"

static bool dry_run(ratemap *map, const struct config *config, struct reconfiguration *change,
                    ratemap_error *error)
{
    return reconfigure_plan(map, config, change, error) &&
           (!plan_differs(change->before, change->after) ||
            reconfigure_check_space(map, change, error));
}

static bool confirm_removal(ratemap *map, const char *name, const ratemap_apply_options *options,
                            ratemap_error *error)
{
    ratemap_stats stats = {.size = sizeof stats};

    /* If this fails, the policy is already gone, or the apply is about to fail too. */
    if (ratemap_policy_stats(ratemap_find(map, name), &stats) != RATEMAP_OK)
        return true;
    return stats.live_keys == 0 ||
           options->confirm_removal(name, stats.live_keys, options->context) ||
           fail(error, RATEMAP_DENIED,
                "the removal of policy %s was not confirmed, so nothing was changed", name);
}

/* The lock is not held, because the answer may take any time. */
static bool confirm_removals(ratemap *map, const struct config *config,
                             const ratemap_apply_options *options, ratemap_error *error)
{
    struct reconfiguration change = {0};

    if (!options->confirm_removal)
        return true;

    bool ok = map_refresh(map, error) && reconfigure_plan(map, config, &change, error);
    for (uint64_t i = 0; ok && i < change.before.catalog->count; i++) {
        const char *name = change.before.catalog->entries[i].name;
        ok = catalog_find(change.after.catalog, name) || confirm_removal(map, name, options, error);
    }
    reconfiguration_free(&change);
    return ok;
}

/* The file's permissions change last, because no other step depends on them. */
static bool apply_to(ratemap *map, const struct config *config,
                     const ratemap_apply_options *options, ratemap_error *error)
{
    bool is_dry = options->flags & RATEMAP_APPLY_DRY_RUN;
    struct reconfiguration change = {0};
    struct permission_change access = {0};

    bool ok = (!map->region.is_named ||
               permissions_plan(&map->region, &config->region, &access, error)) &&
              (is_dry ? dry_run(map, config, &change, error)
                      : confirm_removals(map, config, options, error) &&
                            reconfigure(map, config, &change, error));
    if (ok)
        changes_report(options, &change);
    reconfiguration_free(&change);

    ok = ok && (is_dry || permissions_apply(&map->region, &access, error));
    if (ok)
        settings_report(options, access.summary.text);
    return ok;
}

static bool read_config(struct config *config, const ratemap_apply_options *options,
                        enum region_use use, ratemap_error *error)
{
    if (!options_read_config(config, options->policy_file, options->policy_text, use, error))
        return false;
    for (size_t i = 0; options->warn && i < config->warnings.count; i++)
        options->warn(config->warnings.lines[i], options->context);
    return true;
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

    if (!map_has_region(map, error) || !read_config(&config, options, use, error))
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

/* Nothing can fail once this call has created the region, so a failure leaves no file. If another
 * process creates it first, the policies are applied to that region. */
static bool create_and_apply(ratemap *map, const ratemap_apply_options *options,
                             ratemap_error *error)
{
    const struct config *config = &map->config;
    struct reconfiguration first = {0};
    bool is_ours = true;

    map->region.filler = snapshot_filler(map);
    bool ok = plan_first(config, &first.after, error) &&
              (options->flags & RATEMAP_APPLY_DRY_RUN
                   ? create_check(config, first.after, error)
                   : create_named(config, map->region.filler, &is_ours, error));

    if (ok && is_ours)
        changes_report(options, &first);
    for (size_t i = 0; ok && is_ours && i < map->changes.count; i++)
        settings_report(options, map->changes.lines[i]);
    reconfiguration_free(&first);
    if (!ok || is_ours)
        return ok;
    return region_open(&map->region, config, true, error) && apply_to(map, config, options, error);
}

static bool apply_by_name(const ratemap_apply_options *options, ratemap_error *error)
{
    struct config config;
    if (!read_config(&config, options, REGION_REQUIRED, error))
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
    ratemap_apply_options known = {0};
    ratemap_error ignored;
    error = error ? error : &ignored;

    if (!sized_check_options(options, APPLY_OPTIONS_SIZE_MIN, sizeof *options, error))
        return error->code;
    memcpy(&known, options, min_u64(options->size, sizeof known));
    if (known.flags & ~(uint64_t)RATEMAP_APPLY_DRY_RUN)
        fail(error, RATEMAP_ERR_ARGUMENT,
             "unknown bit in options.flags; use only RATEMAP_APPLY_ flags");
    else if (map ? apply_to_open_map(map, &known, error) : apply_by_name(&known, error))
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
                   reconfiguration_differs(&change);

    reconfiguration_free(&change);
    return differs;
}
