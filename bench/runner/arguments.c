#include "runner/arguments.h"

#include <err.h>
#include <string.h>

#include "runner/support.h"

static void set_field(const struct field *fields, const char *header, char *argument)
{
    char *value = argument;
    const char *name = strsep(&value, "=");

    while (fields->name && strcmp(fields->name, name) != 0)
        fields++;
    if (!fields->name || !value)
        errx(EXIT_USAGE, "\"%s\" is not NAME=VALUE for a field of %s", name, header);

    if (fields->text)
        *fields->text = value;
    else if (fields->count)
        *fields->count = parse_count(name, value);
    else
        *fields->flag = parse_count(name, value) != 0;
}

void fields_parse(const struct field *fields, const char *header, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        set_field(fields, header, argv[i]);
}
