/* The readings are built as a set. Each step below is something that some server does to a path. An
 * optional step adds its result for every path in the set, so every combination of steps is
 * covered.
 */
#include "http/readings.h"

#include "base/integer.h"

/* ---- What a path contains. A step is tried only on a path that it may change. ---- */

enum {
    HAS_CONTROL = 1, /* or a space */
    HAS_BACKSLASH = 2,
    HAS_DELIMITER = 4, /* "?" or "#" */
    HAS_ESCAPE = 8,
    HAS_EMPTY_SEGMENT = 16,
    HAS_DOT_SEGMENT = 32, /* or any segment that starts with a dot */
    HAS_SCRIPT = 64,
    LACKS_SLASH = 128, /* at its start */
    ANY_PATH = 256
};

#define EIGHT_TRUE true, true, true, true, true, true, true, true

const bool is_special_in_path[256] = {
    EIGHT_TRUE,   EIGHT_TRUE,   EIGHT_TRUE,   EIGHT_TRUE,   [' '] = true,
    ['#'] = true, ['%'] = true, ['/'] = true, ['?'] = true, ['\\'] = true,
};

static unsigned features_at_slash(struct span path, size_t at)
{
    int next = at + 1 < path.length ? path.start[at + 1] : 0;

    return (next == '/' ? HAS_EMPTY_SEGMENT : 0) | (next == '.' ? HAS_DOT_SEGMENT : 0) |
           (ends_with_script(span_head(path, at)) ? HAS_SCRIPT : 0);
}

static unsigned features_of(struct span path)
{
    unsigned features = path.length > 0 && path.start[0] == '/' ? ANY_PATH : ANY_PATH | LACKS_SLASH;

    for (size_t i = 0; i < path.length; i++) {
        unsigned char byte = (unsigned char)path.start[i];

        if (likely(!is_special_in_path[byte]))
            continue;
        if (byte == '/')
            features |= features_at_slash(path, i);
        else if (byte == '%')
            features |= HAS_ESCAPE;
        else if (byte == '\\')
            features |= HAS_BACKSLASH;
        else
            features |= byte <= ' ' ? HAS_CONTROL : HAS_DELIMITER;
    }
    return features;
}

/* ---- The steps ---- */

static size_t copy(struct span text, char *out)
{
    memcpy(out, text.start, text.length);
    return text.length;
}

static size_t cut_at_delimiter(struct span path, char *out)
{
    return copy(span_head(path, min_u64(span_find(path, '?'), span_find(path, '#'))), out);
}

static size_t cut_at_nul(struct span path, char *out)
{
    return copy(span_head(path, span_find(path, '\0')), out);
}

/* Python's urlsplit and the WHATWG URL parser do this. */
static size_t drop_tabs_and_newlines(struct span target, char *out)
{
    size_t length = 0;

    for (size_t i = 0; i < target.length; i++) {
        unsigned char byte = (unsigned char)target.start[i];
        if (byte != '\t' && byte != '\n' && byte != '\r' && (byte > ' ' || length > 0))
            out[length++] = (char)byte;
    }
    return length;
}

/* A regular expression's "$" also matches before a final newline, and some routers trim. */
static size_t trim_end(struct span path, char *out)
{
    while ((unsigned char)path.start[path.length - 1] <= ' ')
        path.length--;
    return copy(path, out);
}

static size_t backslashes_to_slashes(struct span path, char *out)
{
    for (size_t i = 0; i < path.length; i++)
        out[i] = (char)(path.start[i] == '\\' ? '/' : path.start[i]);
    return path.length;
}

/* Gives a path for any target, such as "http://host/a", "http:/a", "x:a" or "a". This is the only
 * step whose result may be longer, by one byte. */
static size_t drop_scheme(struct span target, char *out)
{
    size_t colon = span_find(target, ':');

    if (colon > 0 && colon < target.length && span_is_made_of(span_head(target, colon), "+-.")) {
        target = span_tail(target, colon + 1);
        if (target.length >= 2 && memcmp(target.start, "//", 2) == 0) {
            target = span_tail(target, 2);
            target = span_tail(target, span_find(target, '/'));
        }
    }

    bool lacks_slash = target.length == 0 || target.start[0] != '/';
    out[0] = '/';
    return lacks_slash + copy(target, out + lacks_slash);
}

/* PHP's parse_url and the WHATWG URL parser take "//host/a" for a URL without a scheme. */
static size_t drop_host(struct span path, char *out)
{
    size_t slashes = 0;

    while (slashes < path.length && path.start[slashes] == '/')
        slashes++;
    if (slashes >= 2) {
        path = span_tail(path, slashes - 1);
        path_take_segment(&path);
    }
    return copy(path.length > 0 ? path : span_of("/"), out);
}

static bool is_dot(char byte)
{
    return byte == '.';
}

static bool is_not_slash(char byte)
{
    return byte != '/';
}

/* Apache and the WHATWG URL parser resolve "%2e%2e" before they decode "%2F". */
static size_t decode_dots(struct span path, char *out)
{
    return path_decode_if(path, out, is_dot);
}

/* Express, Rails and others split a path into segments before they decode it. */
static size_t decode_within_segments(struct span path, char *out)
{
    return path_decode_if(path, out, is_not_slash);
}

/* Servlet containers take "/..;x" for "/..". */
static size_t drop_dot_parameters(struct span path, char *out)
{
    size_t length = 0;

    while (path.length > 0) {
        struct span segment = path_take_segment(&path);
        struct span name = span_head(segment, span_find(segment, ';'));

        length += copy(span_is(name, "/.") || span_is(name, "/..") ? name : segment, out + length);
    }
    return length;
}

/* "/login.php/x" runs "/login.php". */
static size_t cut_after_script(struct span path, char *out)
{
    const char *script = memmem(path.start, path.length, ".php/", 5);

    return copy(span_head(path, script ? (size_t)(script - path.start) + 4 : path.length), out);
}

/* A front controller serves "/index.php/login" as "/login". */
static size_t drop_front_controller(struct span path, char *out)
{
    static const char segment[] = "/index.php/";
    const char *found = memmem(path.start, path.length, segment, strlen(segment));

    if (!found)
        return copy(path, out);

    size_t length = copy(span_head(path, (size_t)(found - path.start)), out);
    return length + copy(span_tail(path, length + strlen(segment) - 1), out + length);
}

struct step {
    path_rewrite *rewrite;
    unsigned feature;
    path_rewrite *alternative; /* if this is set, the two results replace the path */
};

#define MERGE_AND_RESOLVE                                                                          \
    {path_merge_slashes, HAS_EMPTY_SEGMENT, NULL},                                                 \
    {                                                                                              \
        path_resolve_dots, HAS_DOT_SEGMENT, NULL                                                   \
    }

static const struct step steps[] = {
    /* Parsing the target. */
    {cut_at_delimiter, HAS_DELIMITER, NULL},
    {drop_tabs_and_newlines, HAS_CONTROL, NULL},
    {backslashes_to_slashes, HAS_BACKSLASH, NULL},
    {drop_scheme, LACKS_SLASH, drop_scheme},
    {drop_host, HAS_EMPTY_SEGMENT, NULL},

    /* Normalizing before, during and after decoding. */
    MERGE_AND_RESOLVE,
    {decode_dots, HAS_ESCAPE, NULL},
    MERGE_AND_RESOLVE,
    {path_decode, HAS_ESCAPE, decode_within_segments},
    {backslashes_to_slashes, HAS_BACKSLASH, NULL},
    {drop_dot_parameters, HAS_DOT_SEGMENT, NULL},
    MERGE_AND_RESOLVE,

    /* A proxy that passes on the decoded path makes the next server parse it again. */
    {cut_at_delimiter, HAS_DELIMITER, NULL},
    {drop_tabs_and_newlines, HAS_CONTROL, NULL},
    {path_decode, HAS_ESCAPE, NULL},
    MERGE_AND_RESOLVE,

    {cut_at_nul, HAS_CONTROL, NULL},
    {trim_end, HAS_CONTROL, NULL},
};

/* Dropping a parameter may leave an empty segment, as in "/;a/login". */
static const struct step loose_steps[] = {{path_loosen, ANY_PATH, path_loosen}, MERGE_AND_RESOLVE};

static const struct step alias_steps[] = {
    {drop_front_controller, HAS_SCRIPT, NULL},
    {cut_after_script, HAS_SCRIPT, NULL},
};

/* ---- The set ---- */

struct path_set {
    struct readings *readings;
    unsigned features[READINGS_MAX];
    unsigned all_features;
    char *next, *end; /* the free space */
};

static bool contains(const struct readings *readings, struct span path)
{
    for (size_t i = 0; i < readings->count; i++) {
        if (span_equals(readings->paths[i], path))
            return true;
    }
    return false;
}

static bool add(struct path_set *set, struct span path)
{
    struct readings *readings = set->readings;
    unsigned features = features_of(path);

    if (readings->count == READINGS_MAX)
        return false;
    set->all_features |= features;
    set->features[readings->count] = features;
    readings->paths[readings->count++] = path;
    return true;
}

static bool add_rewritten(struct path_set *set, struct span path, path_rewrite *rewrite)
{
    if (path.length >= (size_t)(set->end - set->next))
        return false;

    struct span result = {set->next, rewrite(path, set->next)};
    if (contains(set->readings, result))
        return true;
    set->next += result.length;
    return add(set, result);
}

static void remove_path(struct path_set *set, size_t index)
{
    size_t last = --set->readings->count;

    set->readings->paths[index] = set->readings->paths[last];
    set->features[index] = set->features[last];
}

static bool apply_step(struct path_set *set, const struct step *step)
{
    struct span inputs[READINGS_MAX];
    size_t count = 0;

    for (size_t i = set->readings->count; i-- > 0;) {
        if (!(set->features[i] & step->feature))
            continue;
        inputs[count++] = set->readings->paths[i];
        if (step->alternative)
            remove_path(set, i);
    }
    while (count-- > 0) {
        if (!add_rewritten(set, inputs[count], step->rewrite) ||
            (step->alternative && !add_rewritten(set, inputs[count], step->alternative)))
            return false;
    }
    return true;
}

static bool apply_steps(struct path_set *set, const struct step *list, size_t count)
{
    for (const struct step *step = list; step < list + count; step++) {
        if ((set->all_features & step->feature) && !apply_step(set, step))
            return false;
    }
    return true;
}

bool readings_find(struct span target, bool is_loose, char *space, size_t space_bytes,
                   struct readings *readings)
{
    struct path_set set = {readings, .next = space, .end = space + space_bytes};
    struct span path = span_cut(&target, '?');

    readings->count = 0;
    if (!add(&set, path) || !apply_steps(&set, steps, COUNT_OF(steps)) ||
        (is_loose && !apply_steps(&set, loose_steps, COUNT_OF(loose_steps))))
        return false;
    readings->first_alias = readings->count;
    if (!apply_steps(&set, alias_steps, COUNT_OF(alias_steps)))
        return false;
    for (size_t i = 0; i < readings->count; i++) {
        path = path_without_trailing_slashes(readings->paths[i]);
        readings->paths[i] = is_loose ? path_without_format(path) : path;
    }
    readings->bytes_used = (size_t)(set.next - space);
    return true;
}

struct span reading_for_key(struct span path, char out[RATEMAP_KEY_MAX])
{
    return path.length > RATEMAP_KEY_MAX ? path : path_normalize(path, out);
}

struct queries queries_of(struct span target)
{
    struct span long_query = target, short_query = span_cut(&target, '#');

    span_cut(&long_query, '?');
    span_cut(&short_query, '?');
    return (struct queries){short_query.length == long_query.length ? 1 : 2,
                            {short_query, long_query}};
}
