#include <stdlib.h>
#include <string.h>

#include "config/quantity.h"
#include "config/route.h"
#include "config/sections.h"
#include "config/string_stream.h"

#define COST_MAX (MILLION * MILLION)

enum { KEY_MATCH, KEY_WHEN, KEY_APPLY, KEY_COST, KEY_EXEMPT };

static bool is_printable(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.start[i];
        if (byte < ' ' || byte > '~')
            return false;
    }
    return true;
}

static bool entry_condition(const struct source *source, const struct entry *entry,
                            struct condition *when)
{
    struct span rest = entry->value;

    if (entry->line == 0)
        return true;

    span_cut(&rest, ':');
    span_word(&rest, "");
    struct span value = span_unquoted(span_trim(rest));
    if (!key_part_read(span_head(entry->value, entry->value.length - rest.length), &when->header) ||
        when->header.kind != PART_HEADER || value.length == 0)
        return fail_entry(source, entry, "must be a header and its value, like header:X-Plan pro");
    if (!is_printable(value) || !span_copy(when->value, sizeof when->value, value))
        return fail_entry(source, entry, "must have a value of at most %zu printable ASCII bytes",
                          sizeof when->value - 1);
    return true;
}

bool route_read(struct ini *ini, unsigned line, struct route *route)
{
    const struct source *source = ini->source;
    struct entry entries[] = {
        [KEY_MATCH] = {.key = "match"},   [KEY_WHEN] = {.key = "when"},
        [KEY_APPLY] = {.key = "apply"},   [KEY_COST] = {.key = "cost"},
        [KEY_EXEMPT] = {.key = "exempt"},
    };

    *route = (struct route){.cost_milli = THOUSAND};
    if (!ini_read_entries(ini, entries, COUNT_OF(entries)))
        return false;
    if (entries[KEY_MATCH].line == 0)
        return fail_at(source, line, "this route has no match; add one, like match = /api/*");
    if (entries[KEY_APPLY].line == 0)
        return fail_at(source, line,
                       "this route has no apply; add apply = POLICY by ip, or apply = none");
    route->apply_line = entries[KEY_APPLY].line;
    return entry_pattern(source, &entries[KEY_MATCH], &route->pattern) &&
           entry_condition(source, &entries[KEY_WHEN], &route->when) &&
           entry_route_limits(source, &entries[KEY_APPLY], route) &&
           entry_amount(source, &entries[KEY_COST], COST_MAX, &route->cost_milli) &&
           entry_networks(source, &entries[KEY_EXEMPT], &route->exempt);
}

void route_free(struct route *route)
{
    free(route->limits);
    free(route->exempt.list);
}

static void route_print(FILE *out, const struct route *route)
{
    fputs("match = ", out);
    pattern_print(out, &route->pattern);
    if (route->when.header.name[0])
        fprintf(out, "\nwhen = header:%s \"%s\"", route->when.header.name, route->when.value);
    fputs("\napply = ", out);
    route_limits_print(out, route);
    if (route->cost_milli != THOUSAND)
        fprintf(out, "\ncost = %s", format_decimal(route->cost_milli, THOUSAND).text);
    if (route->exempt.count > 0) {
        fputs("\nexempt = ", out);
        networks_print(out, &route->exempt);
    }
}

static bool check_policies(const struct source *source, const struct route *route,
                           const struct config *config)
{
    for (size_t i = 0; i < route->limit_count; i++) {
        const char *name = route->limits[i].policy;
        size_t at = 0;

        while (at < config->policy_count && strcmp(config->policies[at].name, name) != 0)
            at++;
        if (at == config->policy_count)
            return fail_at(source, route->apply_line,
                           "there is no policy %s; add [policy %s], or apply another", name, name);
    }
    return true;
}

bool read_route_section(struct ini *ini, const struct section *section, const struct config *config,
                        char **text)
{
    ratemap_error *error = ini->source->error;
    struct printed printed;
    struct route route;
    bool ok = route_read(ini, section->line, &route) &&
              check_policies(ini->source, &route, config) && printed_begin(&printed, error);

    if (ok)
        route_print(printed.file, &route);
    route_free(&route);
    return ok && printed_end(&printed, text, error);
}
