/* A temporary directory for one test, created on first use. */
#pragma once

#include <stddef.h>

/* Creates it under `parent` instead of /tmp. Call this before the other functions. */
void scratch_under(const char *parent);

/* These return a path in the directory. The string is valid until the test ends. */
const char *scratch_path(const char *name);
const char *scratch_numbered(size_t number);
const char *write_file(const char *name, const void *bytes, size_t length);
const char *write_text(const char *name, const char *text);

void scratch_remove(void);

/* Removes any directory and its contents. */
void remove_tree(const char *path);
