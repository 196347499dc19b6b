#include "config/config.h"

#include <stdlib.h>
#include <string.h>

#include "algorithm/registry.h"
#include "config/descriptor.h"
#include "config/region_url.h"
#include "config/route_validate.h"
#include "config/string_builder.h"

struct reader {
    struct ini ini;
    struct config *config;
    enum region_use use;
    unsigned ratemap_line;
    unsigned http_line;
    unsigned redis_line;
    unsigned policy_lines[POLICIES_MAX];
    unsigned route_lines[ROUTES_MAX];
    enum flag policy_record_keys[POLICIES_MAX];
    struct route *routes; /* as parsed, one for each of the config's routes */
    size_t text_bytes;    /* of those in their normal form */
};

/* The line on which the policy is defined, or 0. */
static unsigned policy_line(const struct reader *reader, struct span name)
{
    for (size_t i = 0; i < reader->config->policy_count; i++) {
        if (span_equals(span_of(reader->config->policies[i].name), name))
            return reader->policy_lines[i];
    }
    return 0;
}

static bool check_name(const struct source *source, const struct section *section, const char *kind,
                       unsigned earlier_line)
{
    if (!is_name(section->name))
        return fail_at(source, section->line, "%s is not a %s name; use " NAME_RULE,
                       format_quoted(section->name).text, kind);
    return earlier_line == 0 ||
           fail_at(source, section->line,
                   "%s %.*s is already defined on line %u; rename or remove one", kind,
                   (int)section->name.length, section->name.start, earlier_line);
}

static bool add_policy(struct reader *reader, const struct section *section)
{
    const struct source *source = reader->ini.source;
    struct config *config = reader->config;

    if (!check_name(source, section, "policy", policy_line(reader, section->name)))
        return false;
    if (config->policy_count == POLICIES_MAX)
        return fail_at(source, section->line, "too many policies; the maximum is %d", POLICIES_MAX);

    struct policy *grown = realloc(config->policies, (config->policy_count + 1) * sizeof *grown);
    if (!grown)
        return fail_out_of_memory(source->error);
    config->policies = grown;

    size_t index = config->policy_count++;
    reader->policy_lines[index] = section->line;
    return read_policy_section(&reader->ini, section, &grown[index],
                               &reader->policy_record_keys[index]);
}

static bool read_route(struct reader *reader, size_t index)
{
    const struct source *source = reader->ini.source;
    struct config *config = reader->config;
    struct route *route = &reader->routes[index];
    size_t proxy_bytes = config->trusted_proxies ? strlen(config->trusted_proxies) : 0;
    bool is_descriptor = config->routes[index].is_descriptor;

    if (!(is_descriptor ? descriptor_read : route_read)(&reader->ini, reader->route_lines[index],
                                                        route) ||
        !print_to_string(is_descriptor ? descriptor_print : route_print, route,
                         &config->routes[index].text, source->error))
        return false;
    reader->text_bytes += strlen(config->routes[index].text) + 1;
    if (reader->text_bytes + proxy_bytes >= ROUTE_TEXT_BYTES_MAX)
        return fail_at(source, route->line,
                       "the routes and their lists are over the limit of %zu MiB; name a long list "
                       "only once, in a first route with from and apply = none",
                       ROUTE_TEXT_BYTES_MAX >> 20);
    if (config->http_options.has_loose_paths)
        pattern_loosen(&route->pattern);

    struct route_context context = {config->policies, config->policy_count, config->routes,
                                    reader->routes, proxy_bytes > 0};
    return route_validate(source, &context, index);
}

static bool add_route(struct reader *reader, const struct section *section, bool is_descriptor)
{
    const struct source *source = reader->ini.source;
    struct config *config = reader->config;
    struct named_route route = {"", NULL, is_descriptor};
    unsigned earlier_line = 0;

    span_copy(route.name, sizeof route.name, section->name);
    for (size_t i = 0; i < config->route_count; i++) {
        if (strcmp(config->routes[i].name, route.name) == 0 &&
            config->routes[i].is_descriptor == is_descriptor)
            earlier_line = reader->route_lines[i];
    }
    if (!check_name(source, section, route_kind(is_descriptor), earlier_line))
        return false;
    if (config->route_count == ROUTES_MAX)
        return fail_at(source, section->line, "too many routes%s; the maximum is %d",
                       is_descriptor ? " and descriptors" : "", ROUTES_MAX);

    struct named_route *grown = realloc(config->routes, (config->route_count + 1) * sizeof *grown);
    if (!grown)
        return fail_out_of_memory(source->error);
    config->routes = grown;

    struct route *parsed = realloc(reader->routes, (config->route_count + 1) * sizeof *parsed);
    if (!parsed)
        return fail_out_of_memory(source->error);
    reader->routes = parsed;

    size_t index = config->route_count++;
    reader->route_lines[index] = section->line;
    grown[index] = route;
    return read_route(reader, index);
}

/* Routes are read in a second pass, because one may apply a policy that is defined after it.
 * The descriptors follow them, so that matching an HTTP request need not skip any. */
static bool add_routes(struct reader *reader)
{
    struct section section;
    bool ok = true;

    for (int is_descriptor = false; is_descriptor <= true; is_descriptor++) {
        reader->ini = ini_start(reader->ini.source);
        while (ok && ini_seek_section(&reader->ini, route_kind(is_descriptor), &section))
            ok = add_route(reader, &section, is_descriptor);
    }

    for (size_t i = 0; i < reader->config->route_count; i++)
        route_free(&reader->routes[i]);
    free(reader->routes);
    return ok;
}

static bool check_unique_section(const struct source *source, const struct section *section,
                                 const char *kind, unsigned *first_line)
{
    if (section->name.length > 0)
        return fail_at(source, section->line, "this section takes no name; write [%s]", kind);
    if (*first_line != 0)
        return fail_at(source, section->line, "[%s] is already on line %u; merge the two", kind,
                       *first_line);
    *first_line = section->line;
    return true;
}

static bool read_section(struct reader *reader, const struct section *section)
{
    const struct source *source = reader->ini.source;

    if (span_is(section->kind, "policy"))
        return add_policy(reader, section);
    if (span_is(section->kind, "route") || span_is(section->kind, "descriptor")) {
        ini_skip_entries(&reader->ini);
        return true;
    }
    if (span_is(section->kind, "ratemap"))
        return check_unique_section(source, section, "ratemap", &reader->ratemap_line) &&
               read_ratemap_section(&reader->ini, reader->use != REGION_IGNORED,
                                    &reader->config->region);
    if (span_is(section->kind, "http"))
        return check_unique_section(source, section, "http", &reader->http_line) &&
               read_http_section(&reader->ini, &reader->config->http, &reader->config->http_options,
                                 &reader->config->trusted_proxies);
    if (span_is(section->kind, "redis"))
        return check_unique_section(source, section, "redis", &reader->redis_line) &&
               read_redis_section(&reader->ini, section, &reader->config->redis);
    return fail_at(source, section->line,
                   "unknown section %s; write [ratemap], [http], [redis], [policy NAME], "
                   "[route NAME] or [descriptor NAME]",
                   format_quoted(section->kind).text);
}

static void warn_if_only_in_memory(const struct reader *reader, size_t index)
{
    const struct region_settings *region = &reader->config->region;
    const struct policy *policy = &reader->config->policies[index];

    if (policy->limit.period_ns >= calendar_period_ns(CALENDAR_WEEK) &&
        !(algorithms[policy->algorithm]->takes & TAKES_HOLD) &&
        !sharing_is_cluster(&policy->sharing) && !region->snapshot[0] &&
        region_is_in_memory(region))
        warn_at(reader->ini.source, reader->policy_lines[index],
                "policy %s counts over a week or more, but only in memory, so a reboot loses its "
                "counts; set snapshot = PATH under [ratemap], and run `ratemap save` regularly",
                policy->name);
}

/* Completes the policies from [ratemap] and [redis], which may come after them in the file. */
static bool resolve_policies(const struct reader *reader)
{
    struct config *config = reader->config;
    bool has_cluster = false;

    for (size_t i = 0; i < config->policy_count; i++) {
        struct policy *policy = &config->policies[i];
        enum flag own = reader->policy_record_keys[i];

        policy->record_keys = (own != FLAG_UNSET ? own : config->region.record_keys) != FLAG_FALSE;
        if (sharing_is_cluster(&policy->sharing) && reader->redis_line == 0)
            return fail_at(reader->ini.source, reader->policy_lines[i],
                           "policy %s has scope = cluster, but there is no [redis]; add that "
                           "section, with a url",
                           policy->name);
        has_cluster |= sharing_is_cluster(&policy->sharing);
        if (reader->use == REGION_IGNORED)
            policy->sharing = (struct sharing){0};
        else
            warn_if_only_in_memory(reader, i);
    }
    if (reader->redis_line != 0 && !has_cluster)
        warn_at(
            reader->ini.source, reader->redis_line,
            "no policy uses [redis], so each host counts on its own; add scope = cluster to the "
            "policies that hosts should share");
    config->has_redis = reader->redis_line != 0 && reader->use != REGION_IGNORED;
    return true;
}

static bool read_sections(struct config *config, const struct source *source, enum region_use use)
{
    struct reader reader = {.ini = ini_start(source), .config = config, .use = use};

    for (struct section section;;) {
        if (!ini_read_section(&reader.ini, &section))
            return false;
        if (section.line == 0)
            break;
        if (!read_section(&reader, &section))
            return false;
    }

    if (config->policy_count == 0)
        return fail_at(source, 1, "there is no policy; add [policy NAME] with a limit");
    if (use == REGION_REQUIRED && config->region.kind == REGION_UNSET)
        return fail_at(source, reader.ratemap_line ? reader.ratemap_line : 1,
                       "no region is named; write region = NAME under [ratemap]");
    if (use == REGION_IGNORED)
        config->region.kind = REGION_PRIVATE;
    config->has_http = reader.http_line != 0;
    return resolve_policies(&reader) && add_routes(&reader);
}

static struct config defaults(enum region_kind kind)
{
    return (struct config){
        .region = {.kind = kind,
                   .mode = 0600,
                   .owner = NO_OWNER,
                   .group = NO_GROUP,
                   .denial_log.count = DEFAULT_DENIAL_LOG,
                   .max_owned_permits.count = DEFAULT_OWNED_PERMITS},
        .http = {.headers = HEADERS_X_RATELIMIT | HEADERS_IETF, .ipv6_prefix = 64},
    };
}

static bool read_source(struct config *config, struct source *source, enum region_use use,
                        enum region_kind default_kind)
{
    *config = defaults(default_kind);
    source->warnings = &config->warnings;
    source->may_name_files = true;
    if (read_sections(config, source, use))
        return true;
    config_free(config);
    return false;
}

static bool read_url(struct config *config, const char *url, enum region_use use,
                     ratemap_error *error)
{
    *config = defaults(REGION_UNSET);
    config->is_url = true;
    if (!read_region_url(url, use != REGION_IGNORED, &config->region, &config->warnings, error)) {
        config_free(config);
        return false;
    }
    if (use == REGION_IGNORED)
        config->region.kind = REGION_PRIVATE;
    return true;
}

bool config_read_file(struct config *config, const char *path, enum region_use use,
                      ratemap_error *error)
{
    if (is_region_url(path))
        return read_url(config, path, use, error);

    struct source source;
    char *storage;
    bool ok = source_from_file(&source, &policy_source, path, &storage, error) &&
              read_source(config, &source, use, REGION_UNSET);

    free(storage);
    return ok;
}

bool config_read_text(struct config *config, const char *text, enum region_use use,
                      ratemap_error *error)
{
    struct source source;

    return source_from_text(&source, text, error) &&
           read_source(config, &source, use,
                       use == REGION_OPTIONAL ? REGION_UNSET : REGION_PRIVATE);
}

bool config_read_attach_settings(struct config *config, const char *path)
{
    ratemap_error ignored;
    struct source source;
    struct section section;
    char *storage;

    if (is_region_url(path))
        return read_url(config, path, REGION_REQUIRED, &ignored) &&
               config->region.kind == REGION_NAMED;

    *config = defaults(REGION_UNSET);
    if (source_from_file(&source, &policy_source, path, &storage, &ignored)) {
        struct ini start = ini_start(&source);
        start.skips_bad_lines = true;

        struct ini ini = start;
        if (ini_seek_section(&ini, "ratemap", &section))
            read_ratemap_section(&ini, true, &config->region);
        ini = start;
        config->has_redis = ini_seek_section(&ini, "redis", &section) &&
                            read_redis_section(&ini, &section, &config->redis);
    }
    free(storage);
    return config->region.kind == REGION_NAMED;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->route_count; i++)
        free(config->routes[i].text);
    for (size_t i = 0; i < config->policy_count; i++)
        free((void *)config->policies[i].calendar);
    free(config->routes);
    free(config->trusted_proxies);
    free(config->policies);
    messages_free(&config->warnings);
    config->routes = NULL;
    config->trusted_proxies = NULL;
    config->policies = NULL;
    config->route_count = config->policy_count = 0;
}
