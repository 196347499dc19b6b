/* Collecting what is printed as a string. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

struct printed {
    FILE *file;
    char *text;
    size_t length;
};

static inline bool printed_begin(struct printed *printed, ratemap_error *error)
{
    printed->text = NULL;
    printed->file = open_memstream(&printed->text, &printed->length);
    return printed->file || fail_out_of_memory(error);
}

/* The caller frees `text`, also after a failure. */
static inline bool printed_end(struct printed *printed, char **text, ratemap_error *error)
{
    bool is_whole = !ferror(printed->file);

    is_whole &= fclose(printed->file) == 0;
    *text = printed->text;
    return (is_whole && *text) || fail_out_of_memory(error);
}
