/* A directory of the test's own, which is made when it is first needed. */
#pragma once

#include <stddef.h>

/* Puts it somewhere other than /tmp. Call it before the rest. */
void scratch_under(const char *parent);

/* These give a path in it, which is valid until the test ends. */
const char *scratch_path(const char *name);
const char *scratch_numbered(size_t number);
const char *write_file(const char *name, const void *bytes, size_t length);
const char *write_text(const char *name, const char *text);

void scratch_remove(void);

/* The same for any directory. */
void remove_tree(const char *path);
