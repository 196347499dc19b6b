/* Finds a field in a URL-encoded form or query, under any name that an application may take for
 * its own. */
#pragma once

#include "http/field.h"

/* Returns how often the field is there, counting up to 2, and sets `field` to its first value. */
unsigned form_find(struct span form, const char *name, struct field *field);
