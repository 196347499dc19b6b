/* The state and logging that the syncer thread shares with its leader loop. */
#pragma once

#include "handle/map.h"

struct syncer_context {
    ratemap *map;
    ratemap_sync_options options;
    shared_word is_stopping;
    ratemap_error last_error; /* an error is not logged twice in a row */
};

PRINTF_LIKE(2, 3) void syncer_log(const struct syncer_context *syncer, const char *format, ...);
void syncer_log_error(struct syncer_context *syncer, const ratemap_error *error);
void syncer_set_ready(struct syncer_context *syncer);
