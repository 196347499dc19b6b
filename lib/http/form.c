/* If the limiter missed a spelling that the application accepts, a client could send a decoy under
 * the usual name and its guess under the other. These spellings are known:
 *
 *   - PHP skips leading spaces, ends a name at a NUL, and turns a space, a dot or a lone "[" to
 * "_".
 *   - PHP and Rack take "name[...]" for a part of "name". Older Racks ignore stray brackets.
 *   - ASP.NET ignores case.
 *   - Older versions of Python and Go, and Perl, also end a field at ";".
 */
#include "http/form.h"

static bool is_separator(char byte)
{
    return byte_is_one_of(byte, " ._[]");
}

/* Returns the next byte without taking it, or NUL at the end. */
static char peek(struct field name)
{
    return (char)(name.text.length > 0 ? field_take(&name) : '\0');
}

static void skip_any(struct field *name, const char *set)
{
    while (byte_is_one_of(peek(*name), set))
        field_take(name);
}

static bool name_matches(struct field name, const char *wanted)
{
    skip_any(&name, " []");
    for (wanted += strspn(wanted, "[]"); wanted[strspn(wanted, "[]")] != '\0';) {
        char byte = peek(name);

        if (is_separator(*wanted) && is_separator(byte)) {
            wanted += strspn(wanted, "._[]");
            skip_any(&name, " ._[]");
        } else if (byte_to_lower(*wanted++) == byte_to_lower(byte)) {
            field_take(&name);
        } else {
            return false;
        }
    }
    return peek(name) == '\0' || peek(name) == '[' || peek(name) == ']';
}

unsigned form_find(struct span form, const char *name, struct field *field)
{
    unsigned count = 0;

    *field = (struct field){{"", 0}, CODING_FORM};
    while (form.length > 0 && count < 2) {
        for (struct span piece = span_cut(&form, '&'); piece.length > 0 && count < 2;) {
            struct span value = span_cut(&piece, ';');

            if (name_matches((struct field){span_cut(&value, '='), CODING_FORM}, name) &&
                count++ == 0)
                field->text = value;
        }
    }
    return count;
}
