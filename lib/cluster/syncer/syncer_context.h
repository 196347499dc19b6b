/* A thread that stands by for a region's post, and works in it when it gets it. */
#pragma once

#include <pthread.h>

#include "handle/map.h"

struct syncer {
    ratemap *map;
    ratemap_sync_options options;
    pthread_t thread;
    shared_word is_stopping;
    ratemap_error complaint; /* the last, which is not repeated */
};

PRINTF_LIKE(2, 3) void syncer_report(const struct syncer *syncer, const char *format, ...);
void syncer_complain(struct syncer *syncer, const ratemap_error *error);
void syncer_be_ready(struct syncer *syncer);

/* False if there is nothing to sync, or this syncer could not do it. */
bool term_is_possible(struct syncer *syncer);

/* Works until the post is lost or given up. */
void term_serve(struct syncer *syncer, struct pair post);
