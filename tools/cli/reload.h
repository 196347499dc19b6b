/* Reloads the policy file when a daemon receives SIGHUP. */
#pragma once

#include <ratemap.h>

/* Applies the file, and logs each change and the result on stderr. */
void reload(ratemap *map, const char *policy_file);
