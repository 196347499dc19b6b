/* A pattern that release 1.0 accepted keeps its normal form, or else the two releases would replace
 * each other's routes at every open. That form percent-encodes braces, so a placeholder is
 * recognized in the decoded path. A star in the middle is stored as "{}". */
#include "config/pattern.h"

#include <stdlib.h>

#define MATCH_EXAMPLE "write it like POST /auth/login, /user/{id}/mail or /api/*"

/* ---- Methods ---- */

/* IANA's registry of methods, and those that caches take. */
static const char known_methods[] =
    "get head post put patch delete options trace connect query acl baseline-control bind checkin "
    "checkout copy label link lock merge mkactivity mkcalendar mkcol mkredirectref mkworkspace "
    "move orderpatch pri propfind proppatch rebind report search unbind uncheckout unlink unlock "
    "update updateredirectref version-control purge ban";

static bool has_word(const char *words, struct span word)
{
    for (struct span rest = span_of(words); rest.length > 0;) {
        if (span_is_like(word, span_cut(&rest, ' ')))
            return true;
    }
    return false;
}

static bool add_method(const struct source *source, const struct entry *entry, struct span method,
                       struct pattern *pattern)
{
    size_t used = strlen(pattern->methods);

    if (method.start[0] == '/')
        return fail_entry(source, entry, "has more than one path; write a separate route for each");
    if (!span_is_made_of(method, "-_"))
        return fail_entry(source, entry, "has a bad method; " MATCH_EXAMPLE);
    if (!span_copy_lower(pattern->methods + used, sizeof pattern->methods - used - 1, method))
        return fail_entry(source, entry, "has too many methods; leave them out to match any");
    pattern->methods[used + method.length] = ' ';
    if (!has_word(known_methods, method) && !has_word("any all", method))
        warn_entry(source, entry, "has the unknown method %s; check its spelling",
                   format_quoted(method).text);
    return true;
}

/* ---- Paths ---- */

/* "/{name}" or "/:name" */
static bool is_placeholder(struct span segment)
{
    if (segment.length < 3)
        return false;

    struct span name = span_tail(segment, 2);
    if (segment.start[1] == '{' && name.start[name.length - 1] == '}')
        name.length--;
    else if (segment.start[1] != ':')
        return false;
    return span_is_made_of(name, "_-");
}

/* The last segment before a star, as in "/a/b*", is only the start of a segment. */
bool pattern_take_placeholder(const struct pattern *pattern, struct span *rest,
                              struct span *segment)
{
    *segment = path_take_segment(rest);
    return is_placeholder(*segment) && (rest->length > 0 || pattern->kind != MATCH_PREFIX);
}

static size_t find_placeholder(const struct pattern *pattern)
{
    struct span rest = {pattern->path, pattern->length}, segment;

    while (rest.length > 0) {
        if (pattern_take_placeholder(pattern, &rest, &segment))
            return (size_t)(segment.start - pattern->path);
    }
    return pattern->length;
}

bool pattern_find_placeholder(const struct pattern *pattern, struct span name, uint16_t *segment)
{
    struct span rest = {pattern->path, pattern->length}, text;

    for (*segment = 0; rest.length > 0; ++*segment) {
        if (pattern_take_placeholder(pattern, &rest, &text) &&
            span_equals((struct span){text.start + 2, text.length - 2 - (text.start[1] == '{')},
                        name))
            return true;
    }
    return false;
}

void pattern_loosen(struct pattern *pattern)
{
    struct span path = {pattern->path, pattern->length};

    path.length = path_loosen(path, pattern->path);
    if (pattern->kind != MATCH_PREFIX)
        path = path_without_trailing_slashes(path);
    pattern->length = pattern->kind == MATCH_EXACT ? path_without_format(path).length : path.length;
    pattern->literal_length = find_placeholder(pattern);
}

size_t pattern_match_placeholders(const struct pattern *pattern, struct span path)
{
    struct span rest = {pattern->path, pattern->length}, segment;
    struct span unmatched = span_tail(path, pattern->literal_length);

    for (rest = span_tail(rest, pattern->literal_length); rest.length > 0;) {
        if (unmatched.length == 0 || unmatched.start[0] != '/')
            return SIZE_MAX;
        if (pattern_take_placeholder(pattern, &rest, &segment)) {
            if (path_take_segment(&unmatched).length == 1)
                return SIZE_MAX;
        } else if (unmatched.length >= segment.length &&
                   memcmp(unmatched.start, segment.start, segment.length) == 0) {
            unmatched = span_tail(unmatched, segment.length);
        } else {
            return SIZE_MAX;
        }
    }
    return path.length - unmatched.length;
}

/* A placeholder in `other` is text that only a placeholder matches, and so is the byte 1. */
bool pattern_covers_path(const struct pattern *pattern, const struct pattern *other)
{
    char longer[PATTERN_BYTES_MAX + 2];
    size_t length = other->length;

    if (!pattern_matches_path(pattern, (struct span){other->path, length}))
        return false;
    if (other->kind == MATCH_EXACT)
        return true;

    memcpy(longer, other->path, length);
    if (other->kind == MATCH_SUBTREE)
        longer[length++] = '/';
    longer[length++] = 1;
    return pattern->kind != MATCH_EXACT &&
           pattern_matches_path(pattern, (struct span){longer, length});
}

static bool contains(struct span text, const char *part)
{
    return memmem(text.start, text.length, part, strlen(part));
}

/* Looks at the text before decoding, so that percent-encoding marks a character as literal. */
static void warn_if_taken_literally(const struct source *source, const struct entry *entry,
                                    struct span raw)
{
    static const char *const marks[] = {".*", ".+", "^", "|", "[", "\\", "{", "<", "/:"};
    const char *found = raw.start[raw.length - 1] == '$' ? "$" : NULL;

    for (struct span rest = raw; rest.length > 0 && !found;) {
        struct span segment = path_take_segment(&rest);

        for (size_t i = 0; i < COUNT_OF(marks) && !found && !is_placeholder(segment); i++)
            found = contains(segment, marks[i]) ? marks[i] : NULL;
    }
    if (found)
        warn_entry(source, entry,
                   "has %s, but is not a regular expression or a glob; write {name} for one whole "
                   "segment, and a final * for the rest. If the text is literal, percent-encode it",
                   found[0] == '/' ? found + 1 : found);
}

/* `out` has room for twice the bytes of `raw`. */
static struct span normalize(struct span raw, char *out)
{
    struct span path = {out, 0};

    while (raw.length > 0) {
        struct span segment = path_take_segment(&raw);

        if (span_is(segment, "/*") && raw.length > 0)
            segment = span_of("/{}");
        memcpy(out + path.length, segment.start, segment.length);
        path.length += segment.length;
    }
    path.length = path_decode(path, out);
    return path_normalize(path, out);
}

static bool has_misplaced_star(struct span raw)
{
    for (size_t i = 1; i + 1 < raw.length; i++) {
        if (raw.start[i] == '*' && (raw.start[i - 1] != '/' || raw.start[i + 1] != '/'))
            return true;
    }
    return false;
}

/* A final star is normalized with the rest of its segment. Otherwise "/.*" would match every path.
 */
static bool read_path(const struct source *source, const struct entry *entry, struct span raw,
                      struct pattern *pattern)
{
    raw = span_is(raw, "*") ? span_of("/*") : raw;
    if (raw.start[0] != '/')
        return fail_entry(source, entry, "must end with a path that starts with /; " MATCH_EXAMPLE);
    if (has_misplaced_star(raw))
        return fail_entry(source, entry,
                          "may have * only at its end or as a whole segment; " MATCH_EXAMPLE);
    if (span_find(raw, '?') < raw.length || span_find(raw, '#') < raw.length)
        return fail_entry(source, entry, "has a query or a fragment; give only the path");

    char *text = malloc(2 * raw.length);
    if (!text)
        return fail_out_of_memory(source->error);
    struct span path = normalize(raw, text);
    bool fits = path.length <= sizeof pattern->path;
    if (fits)
        memcpy(pattern->path, path.start, path.length);
    free(text);
    if (!fits)
        return fail_entry(source, entry, "is too long; a path has at most %d bytes",
                          PATTERN_BYTES_MAX);

    pattern->length = path.length;
    if (raw.start[raw.length - 1] == '*') {
        pattern->kind = pattern->path[path.length - 2] == '/' ? MATCH_SUBTREE : MATCH_PREFIX;
        pattern->length -= pattern->kind == MATCH_SUBTREE ? 2 : 1;
    }
    pattern->literal_length = find_placeholder(pattern);
    warn_if_taken_literally(source, entry, raw);
    return true;
}

/* ---- The whole value ---- */

bool entry_pattern(const struct source *source, const struct entry *entry, struct pattern *pattern)
{
    struct span rest = entry->value, word = span_word(&rest, "");

    for (struct span next; (next = span_word(&rest, "")).length > 0; word = next) {
        for (struct span method; (method = span_word(&word, ",|")).length > 0;) {
            if (!add_method(source, entry, method, pattern))
                return false;
        }
    }
    pattern->takes_any_method = pattern->methods[0] == '\0' ||
                                has_word(pattern->methods, span_of("any")) ||
                                has_word(pattern->methods, span_of("all"));
    return read_path(source, entry, word, pattern);
}

void pattern_print(struct string_builder *out, const struct pattern *pattern)
{
    for (const char *at = pattern->methods; *at; at++)
        string_add(out, "%c", *at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    for (const char *at = pattern->path; at < pattern->path + pattern->length; at++) {
        bool is_literal = span_is_made_of((struct span){at, 1}, "/-._~:@!$&()+,=");
        string_add(out, is_literal ? "%c" : "%%%02X", (unsigned char)*at);
    }
    if (pattern->length == 0 || pattern->kind == MATCH_SUBTREE)
        string_add(out, "/");
    if (pattern->kind != MATCH_EXACT)
        string_add(out, "*");
}
