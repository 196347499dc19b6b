/* Capturing the output of a print function as a string. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* The caller frees `text`, even after a failure. */
static inline bool print_to_string(void (*print)(FILE *, const void *), const void *value,
                                   char **text, ratemap_error *error)
{
    size_t length;
    FILE *file = open_memstream(text, &length);

    if (!file)
        return fail_out_of_memory(error);
    print(file, value);

    bool ok = !ferror(file);
    return (fclose(file) == 0 && ok && *text) || fail_out_of_memory(error);
}
