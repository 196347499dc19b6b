#include "config/route.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/quantity.h"

enum {
    KEY_MATCH,
    KEY_HOST,
    KEY_USER_AGENT,
    KEY_FROM,
    KEY_WHEN,
    KEY_APPLY,
    KEY_COST,
    KEY_CHARGE_ON,
    KEY_REFUND_ON,
    KEY_EXEMPT,
    KEY_CONTINUE,
    KEY_WEIGHT
};

static bool read_part(const struct source *source, const struct entry *entry,
                      const struct route *route, struct span text, struct key_part *part)
{
    (void)route;
    return key_part_read(text, part) ||
           fail_entry(source, entry,
                      "has an unknown key; write ip, ip/24, host, path, bearer, all, "
                      "header:NAME, cookie:NAME, query:NAME, param:NAME, form:NAME, "
                      "json:NAME.NAME or lower(PART), or join several with +");
}

static bool read_default_key(const struct source *source, const struct entry *entry,
                             const struct route *route, struct route_limit *limit)
{
    limit->part_count = 1;
    return read_part(source, entry, route, span_of("ip"), limit->parts);
}

static bool read_limit(const struct source *source, struct entry entry,
                       const struct key_syntax *syntax, const struct route *route,
                       struct route_limit *limit)
{
    struct span rest = entry.value, policy = span_word(&rest, ""), by = span_word(&rest, "");

    if (!is_name(policy) || (by.length > 0 && !span_is(by, "by")))
        return fail_entry(source, &entry,
                          "is not POLICY by KEY; write it like login by %s, total by all",
                          route->descriptor ? "remote_address" : "ip");
    span_copy(limit->policy, sizeof limit->policy, policy);
    if (by.length == 0)
        return syntax->read_default(source, &entry, route, limit);

    limit->part_count = span_count(rest, '+') + 1;
    if (limit->part_count > KEY_PARTS_MAX)
        return fail_entry(source, &entry, "joins too many parts; the maximum is %d", KEY_PARTS_MAX);
    for (size_t i = 0; i < limit->part_count; i++) {
        if (!syntax->read_part(source, &entry, route, span_cut(&rest, '+'), &limit->parts[i]))
            return false;
    }
    return true;
}

/* "apply = login by ip ; total by all" */
static void warn_about_limit_in_comment(const struct source *source, const struct entry *entry,
                                        const struct key_syntax *syntax, const struct route *route)
{
    struct span comment = span_trim(entry_comment(source, entry)), rest = comment;
    struct source quiet = {.name = "", .error = &(ratemap_error){0}};
    struct entry first = {entry->key, span_trim(span_cut(&rest, ',')), entry->line};
    struct route_limit limit = {0};

    rest = first.value;
    span_word(&rest, "");
    if (span_is(span_word(&rest, ""), "by") && read_limit(&quiet, first, syntax, route, &limit))
        warn_at(source, entry->line,
                "%s is a comment, so it is not applied; separate policies with commas",
                format_quoted(comment).text);
}

/* Notes what the limit's key needs from a request. */
static bool resolve_parts(const struct source *source, const struct entry *entry,
                          struct route_limit *limit, struct route *route)
{
    for (struct key_part *part = limit->parts; part < limit->parts + limit->part_count; part++) {
        route->has_path_key |= part->kind == PART_PATH || part->kind == PART_PARAM;
        route->body_types |= part->kind == PART_FORM ? BODY_FORM : 0;
        route->body_types |= part->kind == PART_JSON ? BODY_JSON : 0;
        if (part->kind == PART_PARAM &&
            !pattern_find_placeholder(&route->pattern, span_of(part->name), &part->segment))
            return fail_entry(source, entry,
                              "has param:%s, but match has no segment {%s}; for a parameter after "
                              "the ?, write query:%s",
                              part->name, part->name, part->name);
    }
    return true;
}

bool entry_route_limits(const struct source *source, const struct entry *entry,
                        const struct key_syntax *syntax, struct route *route)
{
    struct span rest = entry->value;
    size_t count = span_count(rest, ',') + 1;

    warn_about_limit_in_comment(source, entry, syntax, route);
    if (span_is(rest, "none"))
        return true;
    if (count > RATEMAP_ROUTE_POLICIES_MAX)
        return fail_entry(source, entry, "has too many policies; the maximum is %d",
                          RATEMAP_ROUTE_POLICIES_MAX);

    route->limits = calloc(count, sizeof *route->limits);
    if (!route->limits)
        return fail_out_of_memory(source->error);
    for (; route->limit_count < count; route->limit_count++) {
        struct entry piece = {entry->key, span_trim(span_cut(&rest, ',')), entry->line};
        struct route_limit *limit = &route->limits[route->limit_count];

        if (!read_limit(source, piece, syntax, route, limit) ||
            !resolve_parts(source, &piece, limit, route))
            return false;
    }
    return true;
}

static void route_limits_print(struct string_builder *out, const struct route *route)
{
    if (route->limit_count == 0)
        string_add(out, "none");
    for (size_t i = 0; i < route->limit_count; i++) {
        const struct route_limit *limit = &route->limits[i];

        string_add(out, "%s%s by ", i > 0 ? ", " : "", limit->policy);
        for (size_t k = 0; k < limit->part_count; k++)
            string_add(out, "%s%s", k > 0 ? "+" : "", format_key_part(&limit->parts[k]).text);
    }
}

/* when = header:NAME VALUE */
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
        when->header.kind != PART_HEADER || when->header.is_lowered || value.length == 0)
        return fail_entry(source, entry, "must be a header and its value, like header:X-Plan pro");
    if (!span_is_printable(value) || !span_copy(when->value, sizeof when->value, value))
        return fail_entry(source, entry, "must have a value of at most %zu printable ASCII bytes",
                          sizeof when->value - 1);

    /* The normal form puts the value in double quotes, and must read back the same. */
    if (strstr(when->value, "\" #") || strstr(when->value, "\" ;"))
        return fail_entry(source, entry, "must not have a double quote before \" #\" or \" ;\"");
    return true;
}

static bool read_conditions(const struct source *source, const struct entry *entries,
                            struct route *route)
{
    route->has_from = entries[KEY_FROM].line != 0;
    route->has_conditions = route->has_from || entries[KEY_WHEN].line != 0 ||
                            entries[KEY_HOST].line != 0 || entries[KEY_USER_AGENT].line != 0;
    return entry_host_globs(source, &entries[KEY_HOST], &route->hosts) &&
           entry_globs(source, &entries[KEY_USER_AGENT], &route->user_agents) &&
           entry_networks(source, &entries[KEY_FROM], &route->from) &&
           entry_condition(source, &entries[KEY_WHEN], &route->when);
}

bool route_read(struct ini *ini, unsigned line, struct route *route)
{
    static const struct key_syntax syntax = {read_part, read_default_key};
    const struct source *source = ini->source;
    enum flag continues = FLAG_UNSET;
    struct entry entries[] = {
        [KEY_MATCH] = {.key = "match"},
        [KEY_HOST] = {.key = "host"},
        [KEY_USER_AGENT] = {.key = "user_agent"},
        [KEY_FROM] = {.key = "from"},
        [KEY_WHEN] = {.key = "when"},
        [KEY_APPLY] = {.key = "apply"},
        [KEY_COST] = {.key = "cost"},
        [KEY_CHARGE_ON] = {.key = "charge_on"},
        [KEY_REFUND_ON] = {.key = "refund_on"},
        [KEY_EXEMPT] = {.key = "exempt"},
        [KEY_CONTINUE] = {.key = "continue"},
        [KEY_WEIGHT] = {.key = "weight"},
    };

    *route = (struct route){.weight = 1, .line = line};
    if (!ini_read_entries(ini, entries, COUNT_OF(entries)))
        return false;
    if (entries[KEY_MATCH].line == 0)
        return fail_at(source, line, "this route has no match; add one, like match = /api/*");
    if (entries[KEY_APPLY].line == 0)
        return fail_at(source, line,
                       "this route has no apply; add apply = POLICY by ip, or apply = none");
    route->apply_line = entries[KEY_APPLY].line;

    bool ok = entry_pattern(source, &entries[KEY_MATCH], &route->pattern) &&
              read_conditions(source, entries, route) &&
              entry_route_limits(source, &entries[KEY_APPLY], &syntax, route) &&
              entries_settlement(source, &entries[KEY_COST], &entries[KEY_CHARGE_ON],
                                 &entries[KEY_REFUND_ON], &route->settlement, &route->cost_milli) &&
              entry_networks(source, &entries[KEY_EXEMPT], &route->exempt) &&
              entry_count(source, &entries[KEY_WEIGHT], RATEMAP_WEIGHT_MAX, &route->weight) &&
              entry_flag(source, &entries[KEY_CONTINUE], &continues);
    route->continues = continues == FLAG_TRUE;
    return ok;
}

bool route_limit_has_credential(const struct route_limit *limit)
{
    for (size_t i = 0; i < limit->part_count; i++) {
        if (key_part_is_credential(&limit->parts[i]))
            return true;
    }
    return false;
}

void route_free(struct route *route)
{
    free(route->limits);
    free(route->descriptor);
    networks_free(&route->exempt);
    networks_free(&route->from);
    globs_free(&route->hosts);
    globs_free(&route->user_agents);
}

static void print_globs(struct string_builder *out, const char *key, const struct globs *globs)
{
    if (globs->count > 0)
        string_add(out, "\n%s = ", key);
    globs_print(out, globs);
}

static void print_networks(struct string_builder *out, const char *key,
                           const struct networks *networks)
{
    string_add(out, "\n%s = %s", key, networks->count == 0 ? "none" : "");
    networks_print(out, networks);
}

/* The lists of networks come last, so that a summary that is cut short still shows the rest. */
void route_print(struct string_builder *out, const void *value)
{
    const struct route *route = value;

    string_add(out, "match = ");
    pattern_print(out, &route->pattern);
    print_globs(out, "host", &route->hosts);
    print_globs(out, "user_agent", &route->user_agents);
    if (route->when.header.name[0])
        string_add(out, "\nwhen = header:%s \"%s\"", route->when.header.name, route->when.value);
    string_add(out, "\napply = ");
    route_limits_print(out, route);
    settlement_print(out, &route->settlement, route->cost_milli);
    if (route->weight > 1)
        string_add(out, "\nweight = %" PRIu64, route->weight);
    if (route->continues)
        string_add(out, "\ncontinue = true");
    if (route->has_from)
        print_networks(out, "from", &route->from);
    if (route->exempt.count > 0)
        print_networks(out, "exempt", &route->exempt);
}
