/* Opening the policy file that the command line names. */
#pragma once

#include <ratemap.h>

#include "arguments.h"

/* Says why on stderr if it fails. */
ratemap *open_config(const struct arguments *arguments, uint64_t flags);

/* For the commands that use the live policies as they are. */
void note_if_file_differs(ratemap *map);
