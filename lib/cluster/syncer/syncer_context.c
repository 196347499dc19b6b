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

void syncer_set_ready(struct syncer_context *syncer)
{
    if (shared_cas(&syncer->map->is_syncer_ready, 0, 1))
        futex_wake(&syncer->map->is_syncer_ready);
}
