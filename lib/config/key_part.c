#include "config/key_part.h"

#include "base/address.h"
#include "base/append.h"

static const char *const part_names[PART_KINDS] = {
    [PART_IP] = "ip",         [PART_PATH] = "path",     [PART_ALL] = "all",
    [PART_HOST] = "host",     [PART_BEARER] = "bearer", [PART_HEADER] = "header",
    [PART_COOKIE] = "cookie", [PART_QUERY] = "query",   [PART_PARAM] = "param",
    [PART_FORM] = "form",     [PART_JSON] = "json",     [PART_ENTRY] = "entry",
};

static bool takes_name(size_t kind)
{
    return kind >= PART_HEADER;
}

static bool read_prefix(struct span text, uint64_t most, uint8_t *prefix)
{
    uint64_t bits = 0;
    bool is_valid = span_read_number(text, most, &bits) && bits > 0;

    *prefix = (uint8_t)bits;
    return is_valid;
}

/* "24" or "24/48" */
static bool read_prefixes(struct span text, struct key_part *part)
{
    size_t slash = span_find(text, '/');

    return read_prefix(span_head(text, slash), IPV4_BITS, &part->ipv4_prefix) &&
           (slash == text.length ||
            read_prefix(span_tail(text, slash + 1), IPV6_BITS, &part->ipv6_prefix));
}

static bool is_json_path(struct span name)
{
    return name.start[0] != '.' && name.start[name.length - 1] != '.' &&
           !memmem(name.start, name.length, "..", 2) && span_is_made_of(name, "._-$!~");
}

bool key_part_take_lower(struct span *text)
{
    struct span inner = *text = span_trim(*text);

    if (!span_take(&inner, "lower(") || inner.length == 0 || inner.start[inner.length - 1] != ')')
        return false;
    *text = span_trim(span_head(inner, inner.length - 1));
    return true;
}

bool key_part_read(struct span text, struct key_part *part)
{
    *part = (struct key_part){.is_lowered = key_part_take_lower(&text)};
    if (span_take(&text, "ip/"))
        return read_prefixes(text, part);

    bool has_name = span_find(text, ':') < text.length;
    struct span word = span_trim(span_cut(&text, ':')), name = span_trim(text);
    size_t kind = 0;

    while (kind < PART_ENTRY && !span_is(word, part_names[kind]))
        kind++;
    if (kind == PART_ENTRY || has_name != takes_name(kind) ||
        (has_name && (name.length == 0 || !span_is_made_of(name, "._-[]$!~"))) ||
        (kind == PART_JSON && !is_json_path(name)))
        return false;
    part->kind = (enum part_kind)kind;
    return (kind == PART_HEADER ? span_copy_lower : span_copy)(part->name, sizeof part->name, name);
}

struct formatted format_key_part(const struct key_part *part)
{
    struct formatted out;
    char *end =
        put_text(put_text(out.text, part->is_lowered ? "lower(" : ""), part_names[part->kind]);

    if (takes_name(part->kind))
        end = put_text(put_text(end, ":"), part->name);
    if (part->ipv4_prefix)
        end = put_decimal(put_text(end, "/"), part->ipv4_prefix);
    if (part->ipv6_prefix)
        end = put_decimal(put_text(end, "/"), part->ipv6_prefix);
    *put_text(end, part->is_lowered ? ")" : "") = '\0';
    return out;
}

bool header_is_credential(struct span name)
{
    size_t start = subtract_or_zero(name.length, strlen("authorization"));

    return span_is(name, "cookie") || span_is(span_tail(name, start), "authorization");
}

bool key_part_is_credential(const struct key_part *part)
{
    return part->kind == PART_COOKIE || part->kind == PART_BEARER ||
           ((part->kind == PART_HEADER || part->kind == PART_ENTRY) &&
            header_is_credential(span_of(part->name)));
}
