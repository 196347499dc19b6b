/* Parses a query string. libevent's parser ends a value at a NUL, which would merge keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct parameter {
    char *value; /* decoded and NUL-terminated, for the caller to free; NULL if absent */
    size_t length;
};

/* Decodes the first parameter and moves `query` past it. One without "=" has an empty value.
 * Returns false if memory runs out. */
bool query_next(const char **query, struct parameter *name, struct parameter *value);

/* False if the name is given more than once. `query` may be NULL. */
bool query_get(const char *query, const char *name, struct parameter *parameter);
