#include "config/route.h"

#include <stdlib.h>
#include <string.h>

#include "config/quantity.h"

#define COST_MAX (MILLION * MILLION)

enum { KEY_MATCH, KEY_WHEN, KEY_APPLY, KEY_COST, KEY_EXEMPT };

const char *const part_names[] = {
    [PART_IP] = "ip",         [PART_PATH] = "path",     [PART_ALL] = "all",
    [PART_HEADER] = "header", [PART_COOKIE] = "cookie", [PART_QUERY] = "query",
};

static bool takes_name(size_t kind)
{
    return kind >= PART_HEADER;
}

static bool key_part_read(struct span text, struct key_part *part)
{
    bool has_name = span_find(text, ':') < text.length;
    struct span word = span_trim(span_cut(&text, ':')), name = span_trim(text);
    size_t kind = 0;

    while (kind < COUNT_OF(part_names) && !span_is(word, part_names[kind]))
        kind++;
    if (kind == COUNT_OF(part_names) || has_name != takes_name(kind) ||
        (has_name && (name.length == 0 || !span_is_made_of(name, "._-[]$!~"))))
        return false;
    part->kind = (enum part_kind)kind;
    return (kind == PART_HEADER ? span_copy_lower : span_copy)(part->name, sizeof part->name, name);
}

static size_t count_pieces(struct span text, char separator)
{
    size_t count = 1;

    for (size_t i = 0; i < text.length; i++)
        count += text.start[i] == separator;
    return count;
}

static bool read_key(const struct source *source, const struct entry *entry, struct span key,
                     struct route_limit *limit)
{
    limit->part_count = count_pieces(key, '+');
    if (limit->part_count > KEY_PARTS_MAX)
        return fail_entry(source, entry, "joins too many parts; the maximum is %d", KEY_PARTS_MAX);
    for (size_t i = 0; i < limit->part_count; i++) {
        if (!key_part_read(span_cut(&key, '+'), &limit->parts[i]))
            return fail_entry(source, entry,
                              "has an unknown key; write ip, header:NAME, cookie:NAME, query:NAME, "
                              "path or all, or join several with +");
    }
    return true;
}

static bool read_limit(const struct source *source, struct entry entry, struct route_limit *limit)
{
    struct span rest = entry.value, policy = span_word(&rest, ""), by = span_word(&rest, "");

    if (!is_name(policy) || (by.length > 0 && !span_is(by, "by")))
        return fail_entry(source, &entry,
                          "is not POLICY by KEY; write it like login by ip, total by all");
    span_copy(limit->policy, sizeof limit->policy, policy);
    return read_key(source, &entry, by.length > 0 ? rest : span_of("ip"), limit);
}

/* "apply = login by ip ; total by all" */
static void warn_about_limit_in_comment(const struct source *source, const struct entry *entry)
{
    struct span comment = span_trim(entry_comment(source, entry)), rest = comment;
    struct source quiet = {.name = "", .error = &(ratemap_error){0}};
    struct entry first = {entry->key, span_trim(span_cut(&rest, ',')), entry->line};
    struct route_limit limit = {0};

    rest = first.value;
    span_word(&rest, "");
    if (span_is(span_word(&rest, ""), "by") && read_limit(&quiet, first, &limit))
        warn_at(source, entry->line,
                "%s is a comment, so it is not applied; separate policies with commas",
                format_quoted(comment).text);
}

/* apply = POLICY [by PART[+PART...]][, ...], or none */
static bool entry_route_limits(const struct source *source, const struct entry *entry,
                               struct route *route)
{
    struct span rest = entry->value;
    size_t count = count_pieces(rest, ',');

    warn_about_limit_in_comment(source, entry);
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
        if (!read_limit(source, piece, &route->limits[route->limit_count]))
            return false;
    }
    return true;
}

static void route_limits_print(FILE *out, const struct route *route)
{
    if (route->limit_count == 0)
        fputs("none", out);
    for (size_t i = 0; i < route->limit_count; i++) {
        const struct route_limit *limit = &route->limits[i];

        fprintf(out, "%s%s by ", i > 0 ? ", " : "", limit->policy);
        for (size_t k = 0; k < limit->part_count; k++) {
            const struct key_part *part = &limit->parts[k];
            fprintf(out, "%s%s%s%s", k > 0 ? "+" : "", part_names[part->kind],
                    takes_name(part->kind) ? ":" : "", part->name);
        }
    }
}

static bool is_printable(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.start[i];
        if (byte < ' ' || byte > '~')
            return false;
    }
    return true;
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
        when->header.kind != PART_HEADER || value.length == 0)
        return fail_entry(source, entry, "must be a header and its value, like header:X-Plan pro");
    if (!is_printable(value) || !span_copy(when->value, sizeof when->value, value))
        return fail_entry(source, entry, "must have a value of at most %zu printable ASCII bytes",
                          sizeof when->value - 1);

    /* The normal form puts the value in double quotes, and must read back the same. */
    if (strstr(when->value, "\" #") || strstr(when->value, "\" ;"))
        return fail_entry(source, entry, "must not have a double quote before \" #\" or \" ;\"");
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

    *route = (struct route){.cost_milli = THOUSAND, .line = line};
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

bool header_is_credential(struct span name)
{
    size_t start = subtract_or_zero(name.length, strlen("authorization"));

    return span_is(name, "cookie") || span_is(span_tail(name, start), "authorization");
}

bool route_limit_has_credential(const struct route_limit *limit)
{
    for (const struct key_part *part = limit->parts; part < limit->parts + limit->part_count;
         part++) {
        if (part->kind == PART_COOKIE ||
            (part->kind == PART_HEADER && header_is_credential(span_of(part->name))))
            return true;
    }
    return false;
}

void route_free(struct route *route)
{
    free(route->limits);
    free(route->exempt.list);
}

void route_print(FILE *out, const void *value)
{
    const struct route *route = value;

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
