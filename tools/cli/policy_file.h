/* Opens the policy file given on the command line. */
#pragma once

#include <ratemap.h>

#include "arguments.h"

/* Prints an error and returns NULL on failure. */
ratemap *open_config(const struct arguments *arguments, uint64_t flags);

/* Warns if the file differs from the live policies. For commands that do not apply it. */
void note_if_file_differs(ratemap *map);
