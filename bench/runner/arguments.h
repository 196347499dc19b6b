/* Parses NAME=VALUE arguments. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One of the pointers is set. */
struct field {
    const char *name;
    const char **text;
    uint64_t *count;
    bool *flag;
};

/* `fields` ends with a NULL name, and `header` names the file that documents them. Exits on a bad
 * argument. */
void fields_parse(const struct field *fields, const char *header, int argc, char **argv);
