#include "cluster/syncer/syncer_context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void syncer_log(const struct syncer_context *syncer, const char *format, ...)
{
    char message[2 * sizeof syncer->last_error.message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (syncer->options.report)
        syncer->options.report(message, syncer->options.context);
}

void syncer_log_error(struct syncer_context *syncer, const ratemap_error *error)
{
    if (strcmp(error->message, syncer->last_error.message) != 0)
        syncer_log(syncer, "cannot sync: %s", error->message);
    syncer->last_error = *error;
}

void syncer_reach_stage(struct syncer_context *syncer, enum syncer_stage stage)
{
    if (shared_load(&syncer->map->syncer_stage) < stage) {
        shared_store(&syncer->map->syncer_stage, stage);
        futex_wake(&syncer->map->syncer_stage);
    }
}
