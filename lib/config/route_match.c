/* match = [METHOD...] PATH */
#include <string.h>

#include "base/url.h"
#include "config/route.h"

#define EXAMPLE "write it like POST /auth/login or /api/*"

static bool add_method(const struct source *source, const struct entry *entry, struct span method,
                       struct pattern *pattern)
{
    size_t used = strlen(pattern->methods);

    if (method.start[0] == '/')
        return fail_entry(source, entry, "has more than one path; write a separate route for each");
    if (!span_is_made_of(method, "-_"))
        return fail_entry(source, entry, "has a bad method; " EXAMPLE);
    if (!span_copy_lower(pattern->methods + used, sizeof pattern->methods - used - 1, method))
        return fail_entry(source, entry, "has too many methods; leave them out to match any");
    pattern->methods[used + method.length] = ' ';
    return true;
}

/* The star is tidied as part of its segment, or one after a dot would stand for everything. */
static bool read_path(const struct source *source, const struct entry *entry, struct span raw,
                      struct pattern *pattern)
{
    size_t star = span_find(raw, '*');
    struct path path;

    if (raw.start[0] != '/' && !span_is(raw, "*"))
        return fail_entry(source, entry, "must end with a path that starts with /; " EXAMPLE);
    if (star + 1 < raw.length)
        return fail_entry(source, entry, "may have * only at its end; " EXAMPLE);
    if (span_find(raw, '?') < raw.length || span_find(raw, '#') < raw.length)
        return fail_entry(source, entry, "has a query or a fragment; give only the path");

    path_normalize(raw, &path);
    if (path.length > sizeof pattern->path)
        return fail_entry(source, entry, "is too long; a path has at most %d bytes",
                          PATTERN_BYTES_MAX);
    pattern->length = path.length;
    if (star < raw.length) {
        pattern->reach = path.text[path.length - 2] == '/' ? REACH_BELOW : REACH_PREFIX;
        pattern->length -= pattern->reach == REACH_BELOW ? 2 : 1;
    }
    memcpy(pattern->path, path.text, pattern->length);
    return true;
}

bool entry_pattern(const struct source *source, const struct entry *entry, struct pattern *pattern)
{
    struct span rest = entry->value, word = span_word(&rest, "");

    for (struct span next; (next = span_word(&rest, "")).length > 0; word = next) {
        for (struct span method; (method = span_word(&word, ",|")).length > 0;) {
            if (!add_method(source, entry, method, pattern))
                return false;
        }
    }
    return read_path(source, entry, word, pattern);
}

void pattern_print(FILE *out, const struct pattern *pattern)
{
    for (const char *at = pattern->methods; *at; at++)
        fputc(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at, out);
    for (size_t i = 0; i < pattern->length; i++) {
        bool is_plain = span_is_made_of((struct span){&pattern->path[i], 1}, "/-._~:@!$&()+,=");
        fprintf(out, is_plain ? "%c" : "%%%02X", (unsigned char)pattern->path[i]);
    }
    if (pattern->length == 0 || pattern->reach == REACH_BELOW)
        fputc('/', out);
    if (pattern->reach != REACH_EXACT)
        fputc('*', out);
}
