#include "config/timezone.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/read_file.h"

#define ZONE_DIRECTORY      "/usr/share/zoneinfo"
#define ZONE_FILE_BYTES_MAX 65536

/* Without dots, a name cannot lead out of the directory. */
static bool is_zone_name(struct span name)
{
    return name.length > 0 && name.length < sizeof((struct calendar){0}.zone_name) &&
           name.start[0] != '/' && span_is_made_of(name, "/_+-");
}

static bool read_zone(const struct source *source, const struct entry *entry,
                      struct calendar *calendar)
{
    const char *directory = secure_getenv("TZDIR");
    char path[PATH_MAX];

    directory = directory && directory[0] ? directory : ZONE_DIRECTORY;
    snprintf(path, sizeof path, "%s/%s", directory, calendar->zone_name);

    char *bytes = malloc(ZONE_FILE_BYTES_MAX);
    if (!bytes)
        return fail_out_of_memory(source->error);

    ssize_t length = read_file(path, bytes, ZONE_FILE_BYTES_MAX);
    bool ok = length > 0 && zone_parse(&calendar->zone, (struct span){bytes, (size_t)length});

    free(bytes);
    if (length <= 0)
        return fail_entry(source, entry,
                          "is not in %s; write an IANA name like Europe/Berlin, or install tzdata",
                          format_path(directory).text);
    return ok || fail_entry(source, entry, "cannot be used: %s is invalid or counts leap seconds",
                            format_path(path).text);
}

bool entry_calendar(const struct source *source, const struct entry *zone, enum calendar_unit unit,
                    const struct calendar **calendar)
{
    bool is_utc = zone->line == 0 || span_is(zone->value, "utc");
    struct span name = is_utc ? span_of("UTC") : zone->value;
    struct calendar *made = calloc(1, sizeof *made);

    *calendar = made;
    if (!made)
        return fail_out_of_memory(source->error);
    if (!is_zone_name(name))
        return fail_entry(source, zone, "is not an IANA name; write one like Europe/Berlin");

    made->unit = unit;
    span_copy(made->zone_name, sizeof made->zone_name, name);
    zone_set_utc(&made->zone);
    return is_utc || read_zone(source, zone, made);
}

bool calendar_is_valid(const struct calendar *calendar)
{
    const char *name = calendar->zone_name;

    return calendar->unit >= CALENDAR_DAY && calendar->unit <= CALENDAR_YEAR &&
           is_zone_name((struct span){name, strnlen(name, sizeof calendar->zone_name)}) &&
           zone_is_valid(&calendar->zone);
}
