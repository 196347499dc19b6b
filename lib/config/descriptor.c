#include "config/descriptor.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/sized_struct.h"

enum { KEY_DOMAIN, KEY_MATCH, KEY_APPLY };

/* Without quotes and comment marks, the normal form always reads back the same. */
static bool is_plain_text(struct span text)
{
    return text.length > 0 && span_is_printable(text) &&
           span_find_any(text, "\"';#") == text.length;
}

/* "NAME" or "NAME=VALUE" */
static bool read_entry(const struct source *source, const struct entry *piece,
                       struct entry_pattern *pattern)
{
    struct span rest = piece->value;
    bool has_value = span_find(rest, '=') < rest.length;

    pattern->name = span_trim(span_cut(&rest, '='));
    pattern->value = span_unquoted(span_trim(rest));
    if (!is_plain_text(pattern->name) ||
        span_find_any(pattern->name, " +()") < pattern->name.length)
        return fail_entry(source, piece,
                          "is not an entry; write NAME or NAME=VALUE in printable ASCII, and "
                          "separate entries with commas, like generic_key=login, remote_address");
    if (has_value && !is_plain_text(pattern->value))
        return fail_entry(source, piece,
                          "must have a value of printable ASCII without quotes, ; or #; for any "
                          "value, write only the name");
    if (span_is(pattern->value, "*"))
        warn_entry(source, piece, "matches only a literal *; for any value, write only the name");
    return true;
}

static bool read_pattern(const struct source *source, const struct entry *entries,
                         struct descriptor_pattern *pattern)
{
    const struct entry *match = &entries[KEY_MATCH];
    struct span rest = match->value;

    pattern->domain = entries[KEY_DOMAIN].value;
    pattern->count = span_count(rest, ',') + 1;
    if (!is_plain_text(pattern->domain))
        return fail_entry(source, &entries[KEY_DOMAIN],
                          "must be printable ASCII without quotes, ; or #");
    if (pattern->count > DESCRIPTOR_ENTRIES_MAX)
        return fail_entry(source, match, "has too many entries; the maximum is %d",
                          DESCRIPTOR_ENTRIES_MAX);
    for (size_t i = 0; i < pattern->count; i++) {
        struct entry piece = {match->key, span_trim(span_cut(&rest, ',')), match->line};

        if (!read_entry(source, &piece, &pattern->entries[i]))
            return false;
    }
    return true;
}

static struct key_part part_for(const struct descriptor_pattern *pattern, size_t index)
{
    struct span name = pattern->entries[index].name;
    struct key_part part = {span_equals(name, span_of(CLIENT_ENTRY)) ? PART_IP : PART_ENTRY,
                            .segment = (uint16_t)index};

    span_copy(part.name, sizeof part.name,
              span_tail(name, subtract_or_zero(name.length, RATEMAP_NAME_MAX)));
    return part;
}

/* Returns the number of entries with that name, and sets `index` to the last. */
static size_t find_entry(const struct descriptor_pattern *pattern, struct span name, size_t *index)
{
    size_t count = 0;

    for (size_t i = 0; i < pattern->count; i++) {
        if (span_equals(pattern->entries[i].name, name)) {
            *index = i;
            count++;
        }
    }
    return count;
}

static bool read_part(const struct source *source, const struct entry *entry,
                      const struct route *route, struct span text, struct key_part *part)
{
    bool is_lowered = key_part_take_lower(&text);
    bool is_all = span_is(text, "all");
    size_t index = 0, count = is_all ? 0 : find_entry(route->descriptor, text, &index);

    if (count > 1)
        return fail_entry(source, entry,
                          "names an entry that match has twice; leave out `by`, to count by the "
                          "values of all bare names");
    if (count == 0 && !is_all)
        return fail_entry(source, entry,
                          "has a key that is not an entry of match; write an entry's name, "
                          "lower(NAME) or all, or join several with +");
    *part = count > 0 ? part_for(route->descriptor, index) : (struct key_part){.kind = PART_ALL};
    part->is_lowered = is_lowered;
    return true;
}

/* Returns the number of parts, which may be more than `limit` has room for. */
static size_t default_key(const struct descriptor_pattern *pattern, struct route_limit *limit)
{
    size_t count = 0;

    limit->parts[0] = (struct key_part){.kind = PART_ALL};
    for (size_t i = 0; i < pattern->count; i++) {
        if (pattern->entries[i].value.length == 0 && count++ < KEY_PARTS_MAX)
            limit->parts[count - 1] = part_for(pattern, i);
    }
    return max_u64(count, 1);
}

static bool read_default_key(const struct source *source, const struct entry *entry,
                             const struct route *route, struct route_limit *limit)
{
    limit->part_count = default_key(route->descriptor, limit);
    return limit->part_count <= KEY_PARTS_MAX ||
           fail_entry(source, entry, "would count by more than %d entries; name fewer with `by`",
                      KEY_PARTS_MAX);
}

bool descriptor_read(struct ini *ini, unsigned line, struct route *route)
{
    static const struct key_syntax syntax = {read_part, read_default_key};
    const struct source *source = ini->source;
    struct entry entries[] = {[KEY_DOMAIN] = {.key = "domain"},
                              [KEY_MATCH] = {.key = "match"},
                              [KEY_APPLY] = {.key = "apply"}};

    *route = (struct route){.line = line, .descriptor = calloc(1, sizeof *route->descriptor)};
    if (!route->descriptor)
        return fail_out_of_memory(source->error);
    if (!ini_read_entries(ini, entries, COUNT_OF(entries)))
        return false;
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (entries[i].line == 0)
            return fail_at(source, line,
                           "this descriptor has no %s; it needs domain, match and apply",
                           entries[i].key);
    }
    route->apply_line = entries[KEY_APPLY].line;
    return read_pattern(source, entries, route->descriptor) &&
           entry_route_limits(source, &entries[KEY_APPLY], &syntax, route);
}

static void print_span(struct string_builder *out, const char *before, struct span text)
{
    string_add(out, "%s%.*s", before, (int)text.length, text.start);
}

/* The default is left out, because `by` cannot name an entry that occurs twice. */
static void print_key(struct string_builder *out, const struct descriptor_pattern *pattern,
                      const struct route_limit *limit)
{
    struct route_limit usual;
    bool is_default = default_key(pattern, &usual) == limit->part_count;

    for (size_t i = 0; is_default && i < limit->part_count; i++)
        is_default = usual.parts[i].kind == limit->parts[i].kind &&
                     usual.parts[i].segment == limit->parts[i].segment &&
                     !limit->parts[i].is_lowered;
    for (size_t i = 0; !is_default && i < limit->part_count; i++) {
        const struct key_part *part = &limit->parts[i];

        string_add(out, "%s", i > 0 ? "+" : " by ");
        print_span(out, part->is_lowered ? "lower(" : "",
                   part->kind == PART_ALL ? span_of("all") : pattern->entries[part->segment].name);
        string_add(out, "%s", part->is_lowered ? ")" : "");
    }
}

void descriptor_print(struct string_builder *out, const void *value)
{
    const struct route *route = value;
    const struct descriptor_pattern *pattern = route->descriptor;

    print_span(out, "domain = ", pattern->domain);
    for (size_t i = 0; i < pattern->count; i++) {
        print_span(out, i > 0 ? ", " : "\nmatch = ", pattern->entries[i].name);
        if (pattern->entries[i].value.length > 0)
            print_span(out, "=", pattern->entries[i].value);
    }
    string_add(out, "%s", route->limit_count > 0 ? "\napply = " : "\napply = none");
    for (size_t i = 0; i < route->limit_count; i++) {
        string_add(out, "%s%s", i > 0 ? ", " : "", route->limits[i].policy);
        print_key(out, pattern, &route->limits[i]);
    }
}

static bool entry_matches(struct entry_pattern pattern, struct span name, struct span value)
{
    return span_equals(pattern.name, name) &&
           (pattern.value.length == 0 || span_equals(pattern.value, value));
}

bool descriptor_pattern_matches(const struct descriptor_pattern *pattern, struct span domain,
                                const ratemap_descriptor *descriptor)
{
    bool matches = pattern->count == descriptor->entry_count;

    for (size_t i = 0; matches && i < pattern->count; i++)
        matches = entry_matches(pattern->entries[i], span_from(descriptor->entries[i].name),
                                span_from(descriptor->entries[i].value));
    return matches && span_equals(pattern->domain, domain);
}

bool descriptor_pattern_covers(const struct descriptor_pattern *pattern,
                               const struct descriptor_pattern *other)
{
    bool covers = pattern->count == other->count;

    for (size_t i = 0; covers && i < pattern->count; i++)
        covers =
            entry_matches(pattern->entries[i], other->entries[i].name, other->entries[i].value);
    return covers && span_equals(pattern->domain, other->domain);
}
