/* The state and logging that the syncer thread shares with its leader loop. */
#pragma once

#include "handle/map.h"

/* How far a new syncer has come. Only its thread raises the stage. */
enum syncer_stage {
    SYNCER_STARTING,
    SYNCER_LEADING, /* checks now wait for Redis instead of falling back */
    SYNCER_READY,   /* its first connection attempt is over, or is not needed */
};

struct syncer_context {
    ratemap *map;
    ratemap_sync_options options;
    shared_word is_stopping;
    ratemap_error last_error; /* an error is not logged twice in a row */
};

PRINTF_LIKE(2, 3) void syncer_log(const struct syncer_context *syncer, const char *format, ...);
void syncer_log_error(struct syncer_context *syncer, const ratemap_error *error);
void syncer_reach_stage(struct syncer_context *syncer, enum syncer_stage stage);
