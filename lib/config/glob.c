#include "config/glob.h"

#include <stdlib.h>

#include "base/integer.h"

/* ---- Parsing ---- */

static bool check_glob(const struct source *source, const struct entry *glob)
{
    struct span text = glob->value;

    if (text.length > GLOB_BYTES_MAX)
        return fail_entry(source, glob, "is too long; a glob has at most %d bytes", GLOB_BYTES_MAX);
    if (span_find_any(text, "[]{}|\\^$") < text.length)
        return fail_entry(source, glob,
                          "is not a glob; only * and ? are wildcards, so separate the choices with "
                          "commas, and write ? for a literal [ ] { } | \\ ^ or $");
    if (!span_is_printable(text) || span_find_any(text, "\"'") < text.length ||
        memmem(text.start, text.length, " #", 2) || memmem(text.start, text.length, " ;", 2) ||
        byte_is_one_of(text.start[0], " #;") || text.start[text.length - 1] == ' ')
        return fail_entry(source, glob,
                          "has a quote, an outer space, the start of a comment or a byte that is "
                          "not printable ASCII; write ? in its place");
    if (text.length > 2 && memcmp(text.start, ".*", 2) == 0)
        warn_entry(source, glob, "is not a regular expression; write * instead of .*");
    else if (span_find_any(text, "*/") == text.length && !span_is(text, NO_USER_AGENT))
        warn_entry(source, glob, "must be the whole header; to find it anywhere, write *%.*s*",
                   (int)text.length, text.start);
    return true;
}

/* Drops a final dot, as matching does. */
static bool check_host(const struct source *source, struct entry *glob)
{
    struct span *text = &glob->value;

    while (text->length > 0 && text->start[text->length - 1] == '.')
        text->length--;
    if (text->length == 0 || text->length > GLOB_BYTES_MAX || text->start[0] == '.' ||
        !span_is_made_of(*text, "*?.-_"))
        return fail_entry(source, glob,
                          "is not a host glob; write shop.example or *.shop.example, in ASCII and "
                          "without a scheme, port or path");
    return true;
}

/* Where the next glob goes in the buffers of a `struct globs`. */
struct cursor {
    char *text;
    struct span *pieces;
};

static struct glob store_glob(struct cursor *cursor, struct span text)
{
    struct glob glob = {{cursor->text, text.length}, cursor->pieces, span_count(text, '*') + 1};
    struct span rest = glob.text;

    span_copy_lower(cursor->text, text.length + 1, text);
    cursor->text += text.length;
    for (size_t i = 0; i < glob.piece_count; i++)
        *cursor->pieces++ = span_cut(&rest, '*');
    return glob;
}

/* The parser has removed the outer quotes of `"a", "b"`, so a glob may have only one of its own. */
static struct span without_quotes(struct span text)
{
    if (text.length > 0 && byte_is_one_of(text.start[0], "\"'"))
        text = span_tail(text, 1);
    text.length -= text.length > 0 && byte_is_one_of(text.start[text.length - 1], "\"'");
    return text;
}

static bool read_globs(const struct source *source, const struct entry *entry, bool are_hosts,
                       struct globs *globs)
{
    struct span rest = entry->value;
    size_t count_max = min_u64(rest.length / 2 + 1, GLOBS_MAX);

    *globs = (struct globs){0};
    if (entry->line == 0)
        return true;
    globs->list = calloc(count_max, sizeof *globs->list);
    globs->pieces = calloc(count_max + span_count(rest, '*'), sizeof *globs->pieces);
    globs->text = malloc(rest.length + 1);
    if (!globs->list || !globs->pieces || !globs->text)
        return fail_out_of_memory(source->error);

    for (struct cursor cursor = {globs->text, globs->pieces}; rest.length > 0;) {
        struct span written = are_hosts ? span_word(&rest, ",") : span_trim(span_cut(&rest, ','));
        struct entry glob = {entry->key, without_quotes(written), entry->line};

        if (glob.value.length == 0)
            continue;
        if (globs->count == GLOBS_MAX)
            return fail_entry(source, entry, "has too many globs; the maximum is %d", GLOBS_MAX);
        if (!(are_hosts ? check_host(source, &glob) : check_glob(source, &glob)))
            return false;
        globs->list[globs->count++] = store_glob(&cursor, glob.value);
    }
    return globs->count > 0 || fail_entry(source, entry, "has no glob; write one, like *bot*");
}

bool entry_globs(const struct source *source, const struct entry *entry, struct globs *globs)
{
    return read_globs(source, entry, false, globs);
}

bool entry_host_globs(const struct source *source, const struct entry *entry, struct globs *globs)
{
    return read_globs(source, entry, true, globs);
}

void globs_free(struct globs *globs)
{
    free(globs->list);
    free(globs->pieces);
    free(globs->text);
}

void globs_print(struct string_builder *out, const struct globs *globs)
{
    for (size_t i = 0; i < globs->count; i++) {
        struct span text = globs->list[i].text;

        string_add(out, "%s%.*s", i > 0 ? ", " : "", (int)text.length, text.start);
    }
}

/* ---- Matching ---- */

typedef uint8_t byte_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

static ALWAYS_INLINE bool piece_is_at(struct span piece, const char *text)
{
    for (size_t i = 0; i < piece.length; i++) {
        if (piece.start[i] != byte_to_lower(text[i]) && piece.start[i] != '?')
            return false;
    }
    return true;
}

/* The bits of a text's byte that are ignored in a first comparison with this byte of a glob. */
static uint8_t ignored_bits(char byte)
{
    return byte == '?' ? UINT8_MAX : 'a' - 'A';
}

/* One byte of a glob, repeated for a comparison with 16 bytes of a text. */
struct probe {
    byte_vector ignored, wanted;
};

static ALWAYS_INLINE struct probe probe_for(char byte)
{
    byte_vector ignored = (byte_vector){0} + ignored_bits(byte);

    return (struct probe){ignored, ignored | (uint8_t)byte};
}

static ALWAYS_INLINE byte_vector may_equal(const char *text, struct probe probe)
{
    byte_vector bytes;

    memcpy(&bytes, text, sizeof bytes);
    return (byte_vector)((bytes | probe.ignored) == probe.wanted);
}

/* Returns the first of the 16 places at which the piece is, or SIZE_MAX. */
static ALWAYS_INLINE size_t first_hit(struct span piece, const char *text, uint64_t low,
                                      uint64_t high)
{
    const uint64_t halves[] = {low, high};

    for (size_t half = 0; half < COUNT_OF(halves); half++) {
        for (uint64_t bits = halves[half] & UINT64_C(0x0101010101010101); bits; bits &= bits - 1) {
            size_t place = 8 * half + (size_t)__builtin_ctzll(bits) / 8;
            if (piece_is_at(piece, text + place))
                return place;
        }
    }
    return SIZE_MAX;
}

/* Tries 16 places at once, by the piece's first and last bytes. The last block overlaps the one
 * before it. The piece is not empty, and is no longer than the text. */
static ALWAYS_INLINE size_t find_piece(struct span piece, struct span text)
{
    size_t last = piece.length - 1, places = text.length - last;

    if (places < sizeof(byte_vector)) {
        for (size_t place = 0; place < places; place++) {
            if (piece_is_at(piece, text.start + place))
                return place;
        }
        return SIZE_MAX;
    }

    struct probe head = probe_for(piece.start[0]), tail = probe_for(piece.start[last]);
    const char *last_block = text.start + places - sizeof(byte_vector);
    for (const char *block = text.start;; block += sizeof(byte_vector)) {
        block = block < last_block ? block : last_block;

        word_vector hits = (word_vector)(may_equal(block, head) & may_equal(block + last, tail));
        size_t hit =
            unlikely(hits[0] | hits[1]) ? first_hit(piece, block, hits[0], hits[1]) : SIZE_MAX;
        if (hit != SIZE_MAX)
            return (size_t)(block - text.start) + hit;
        if (block == last_block)
            return SIZE_MAX;
    }
}

static ALWAYS_INLINE bool glob_matches(const struct glob *glob, struct span text)
{
    const struct span *first = glob->pieces, *last = first + glob->piece_count - 1;

    if (first == last)
        return text.length == first->length && piece_is_at(*first, text.start);
    if (text.length < first->length + last->length || !piece_is_at(*first, text.start) ||
        !piece_is_at(*last, text.start + text.length - last->length))
        return false;

    text = span_tail(span_head(text, text.length - last->length), first->length);
    for (const struct span *piece = first + 1; piece < last; piece++) {
        size_t place = piece->length == 0            ? 0
                       : piece->length > text.length ? SIZE_MAX
                                                     : find_piece(*piece, text);
        if (place == SIZE_MAX)
            return false;
        text = span_tail(text, place + piece->length);
    }
    return true;
}

bool globs_match(const struct globs *globs, struct span text)
{
    for (size_t i = 0; i < globs->count; i++) {
        if (glob_matches(&globs->list[i], text))
            return true;
    }
    return false;
}

/* A star in `other` is text that only a star matches, unless there is a "?". */
static bool cover_one(const struct globs *globs, struct span other)
{
    for (const struct glob *glob = globs->list; glob < globs->list + globs->count; glob++) {
        if (span_count(glob->text, '?') > 0 ? span_equals(glob->text, other)
                                            : glob_matches(glob, other))
            return true;
    }
    return false;
}

bool globs_cover(const struct globs *globs, const struct globs *other)
{
    if (globs->count == 0)
        return true;
    for (size_t i = 0; i < other->count; i++) {
        if (!cover_one(globs, other->list[i].text))
            return false;
    }
    return other->count > 0 || cover_one(globs, span_of("*"));
}
