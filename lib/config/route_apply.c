/* apply = POLICY [by PART[+PART...]][, ...], or none */
#include <stdlib.h>

#include "config/route.h"
#include "config/sections.h"

static const char *const part_names[] = {
    [PART_IP] = "ip",         [PART_PATH] = "path",     [PART_ALL] = "all",
    [PART_HEADER] = "header", [PART_COOKIE] = "cookie", [PART_QUERY] = "query",
};

static bool takes_name(size_t kind)
{
    return kind >= PART_HEADER;
}

bool key_part_read(struct span text, struct key_part *part)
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
                     struct route_limit *application)
{
    application->part_count = count_pieces(key, '+');
    if (application->part_count > KEY_PARTS_MAX)
        return fail_entry(source, entry, "joins too many parts; the maximum is %d", KEY_PARTS_MAX);
    for (size_t i = 0; i < application->part_count; i++) {
        if (!key_part_read(span_cut(&key, '+'), &application->parts[i]))
            return fail_entry(source, entry,
                              "has an unknown key; write ip, header:NAME, cookie:NAME, query:NAME, "
                              "path or all, or join several with +");
    }
    return true;
}

static bool read_application(const struct source *source, struct entry entry,
                             struct route_limit *application)
{
    struct span rest = entry.value, policy = span_word(&rest, ""), by = span_word(&rest, "");

    if (!is_name(policy) || (by.length > 0 && !span_is(by, "by")))
        return fail_entry(source, &entry,
                          "is not POLICY by KEY; write it like login by ip, total by all");
    span_copy(application->policy, sizeof application->policy, policy);
    return read_key(source, &entry, by.length > 0 ? rest : span_of("ip"), application);
}

bool entry_route_limits(const struct source *source, const struct entry *entry, struct route *route)
{
    struct span rest = entry->value;
    size_t count = count_pieces(rest, ',');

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
        if (!read_application(source, piece, &route->limits[route->limit_count]))
            return false;
    }
    return true;
}

void route_limits_print(FILE *out, const struct route *route)
{
    if (route->limit_count == 0)
        fputs("none", out);
    for (size_t i = 0; i < route->limit_count; i++) {
        const struct route_limit *application = &route->limits[i];

        fprintf(out, "%s%s by ", i > 0 ? ", " : "", application->policy);
        for (size_t k = 0; k < application->part_count; k++) {
            const struct key_part *part = &application->parts[k];
            fprintf(out, "%s%s%s%s", k > 0 ? "+" : "", part_names[part->kind],
                    takes_name(part->kind) ? ":" : "", part->name);
        }
    }
}
