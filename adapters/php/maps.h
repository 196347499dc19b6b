/* The process's open policy files, which outlast its requests. */
#pragma once

#include <stdatomic.h>

#include "php_ratemap.h"

/* A map, which is closed when its last reference is dropped. */
struct shared_map {
    ratemap *map;
    atomic_uint references;
    atomic_bool is_destroyed;
    _Atomic int64_t next_sync_ns; /* no syncer is started before this */
};

/* Puts a reference in `*shared`, or returns false. `file` is absolute. If it is confined, it
 * and its region must be within open_basedir. */
bool maps_open(const char *file, bool is_confined, struct shared_map **shared,
               ratemap_error *error);

struct shared_map *maps_keep(struct shared_map *shared);
void maps_drop(struct shared_map *shared);

/* Fills `error`, and returns its code. */
int maps_say_destroyed(const char *file, ratemap_error *error);

/* Logs a failure, and then does nothing for a second. */
void maps_start_syncer(struct shared_map *shared);

void maps_close_all(void);
