/* Opens the policy file given on the command line, and reloads it for the daemons. */
#pragma once

#include <ratemap.h>

#include "arguments.h"

/* Prints an error and returns NULL on failure. Also prints on stderr what the open did to the
 * region, such as loading a snapshot. */
ratemap *open_policy_file(const struct arguments *arguments, uint64_t flags);

/* Print warnings about the file on stderr. */
void print_warning(const char *warning);
void print_warnings(const ratemap *map);

/* Warns if the file differs from the live policies. For commands that do not apply it. */
void warn_if_file_differs(ratemap *map);

/* Applies the file, and logs each change and the result on stderr. */
void reload_policy_file(ratemap *map, const char *policy_file);
