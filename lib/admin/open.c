/* The public calls that open and close a map, and destroy a region. */
#include "admin/change_report.h"
#include "admin/define.h"
#include "admin/options.h"
#include "admin/reconfigure.h"
#include "admin/snapshot.h"
#include "base/sized_struct.h"
#include "check/fast_path.h"
#include "check/tickets.h"

static bool check_flags(uint64_t flags, ratemap_error *error)
{
    return (flags <= RATEMAP_OPEN_OR_ATTACH && (flags & (flags - 1)) == 0) ||
           fail(error, RATEMAP_ERR_ARGUMENT,
                "invalid options.flags; use at most one RATEMAP_OPEN_ flag");
}

static enum region_use region_use_for(uint64_t flags)
{
    if (flags & RATEMAP_OPEN_PRIVATE)
        return REGION_IGNORED;
    return flags & RATEMAP_OPEN_VALIDATE_ONLY ? REGION_OPTIONAL : REGION_REQUIRED;
}

/* This warning comes first, and is not subject to WARNINGS_MAX, so that it is always shown. */
static void warn_that_file_is_ignored(struct config *config, const char *source_name)
{
    struct messages first = {0};
    struct source source = {.name = source_name, .warnings = &first};
    unsigned line = config->region.reconfigure_line;

    warn_at(&source, line ? line : 1,
            "this file differs from the live policies, which were kept because the region has "
            "reconfigure = apply; run `ratemap apply` to make the changes");
    for (size_t i = 0; i < config->warnings.count; i++)
        messages_add(&first, "%s", config->warnings.lines[i]);
    messages_free(&config->warnings);
    config->warnings = first;
}

static bool update_region(ratemap *map, const char *file, ratemap_error *error)
{
    struct change_log log = {&map->changes, file ? file : TEXT_SOURCE_NAME};
    struct reconfiguration change = {0};
    bool is_ignored;

    if (!reconfigure_on_open(map, &change, &is_ignored, error))
        return false;
    changes_report(&(ratemap_apply_options){.report = change_log_add, .context = &log}, &change);
    reconfiguration_free(&change);
    if (is_ignored)
        warn_that_file_is_ignored(&map->config, log.source_name);
    return true;
}

static bool attach(ratemap *map, const char *file, uint64_t flags, ratemap_error *error)
{
    map->define = define_policy;
    map->ignores_region_settings = flags & RATEMAP_OPEN_PRIVATE;
    if (flags & RATEMAP_OPEN_VALIDATE_ONLY)
        return map_init_without_region(map, error);
    map->region.filler = snapshot_filler(map);
    return region_open(&map->region, &map->config, !(flags & RATEMAP_OPEN_ATTACH_ONLY), error) &&
           (flags != 0 || update_region(map, file, error)) && map_refresh(map, error);
}

/* Takes ownership of `config`. */
static ratemap *open_config(struct config *config, const char *file, uint64_t flags,
                            ratemap_error *error)
{
    ratemap *map = map_new(config, fast_path_for, error);

    if (map && redis_config_set(&map->redis_config, &map->config, file, error) &&
        attach(map, file, flags, error)) {
        ratemap_error unknown;
        if (map_find_unknown_feature(map, &unknown))
            messages_add(&map->config.warnings, "%s:1: warning: %s",
                         format_path(file ? file : TEXT_SOURCE_NAME).text, unknown.message);
        return map;
    }
    ratemap_close(map);
    return NULL;
}

ratemap *ratemap_open_with(const ratemap_options *options, ratemap_error *error)
{
    ratemap_error ignored;
    struct config config;

    error = error ? error : &ignored;
    if (!sized_check_options(options, OPTIONS_SIZE_MIN, sizeof *options, error) ||
        !check_flags(options->flags, error))
        return NULL;

    const char *file = options->policy_file;
    uint64_t flags = options->flags & ~(uint64_t)RATEMAP_OPEN_OR_ATTACH;
    ratemap *map =
        options_read_config(&config, file, options->policy_text, region_use_for(flags), error)
            ? open_config(&config, file, flags, error)
            : NULL;

    if (map)
        *error = (ratemap_error){0};
    else if (flags != options->flags && file && !options->policy_text &&
             config_read_attach_settings(&config, file))
        map = open_config(&config, file, RATEMAP_OPEN_ATTACH_ONLY, &(ratemap_error){0});
    return map;
}

ratemap *ratemap_open(const char *policy_file, ratemap_error *error)
{
    ratemap_options options = {.size = sizeof options, .policy_file = policy_file};
    return ratemap_open_with(&options, error);
}

ratemap *ratemap_open_text(const char *policy_text, ratemap_error *error)
{
    ratemap_options options = {.size = sizeof options, .policy_text = policy_text};
    return ratemap_open_with(&options, error);
}

const char *ratemap_warning_at(const ratemap *map, size_t index)
{
    return map ? messages_at(&map->config.warnings, index) : NULL;
}

const char *ratemap_change_at(const ratemap *map, size_t index)
{
    return map ? messages_at(&map->changes, index) : NULL;
}

void ratemap_close(ratemap *map)
{
    if (!map)
        return;

    tickets_cancel_for(map);
    ratemap_sync_stop(map);
    map_free(map);
}

int ratemap_destroy(const char *policy_file, ratemap_error *error)
{
    ratemap_error ignored;
    struct config config;

    error = error ? error : &ignored;
    if (!policy_file) {
        fail(error, RATEMAP_ERR_ARGUMENT, "policy_file is NULL; pass the path of a policy file");
    } else if (config_read_file(&config, policy_file, REGION_REQUIRED, error)) {
        if (region_destroy(&config.region, error))
            *error = (ratemap_error){0};
        config_free(&config);
    }
    return error->code;
}
