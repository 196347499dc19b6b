#include "config/string_builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 128

struct string_builder {
    char *text; /* NULL after a failure */
    size_t length;
    size_t capacity;
};

static bool reserve(struct string_builder *out, size_t bytes)
{
    if (bytes <= out->capacity - out->length)
        return true;
    out->capacity = 2 * (out->length + bytes);

    char *larger = realloc(out->text, out->capacity);
    if (!larger)
        free(out->text);
    out->text = larger;
    return larger != NULL;
}

void string_add(struct string_builder *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!out->text || !reserve(out, length + 1))
        return;

    va_start(arguments, format);
    vsnprintf(out->text + out->length, length + 1, format, arguments);
    va_end(arguments);
    out->length += length;
}

bool print_to_string(void (*print)(struct string_builder *, const void *), const void *value,
                     char **text, ratemap_error *error)
{
    struct string_builder out = {.text = calloc(1, FIRST_CAPACITY), .capacity = FIRST_CAPACITY};

    print(&out, value);
    *text = out.text;
    return out.text || fail_out_of_memory(error);
}
