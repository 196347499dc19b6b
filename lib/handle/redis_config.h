/* A map's private copy of its [redis] section. The region stores only a checksum of it, so that a
 * process with write access to the region cannot redirect a syncer, and its password, elsewhere.
 */
#pragma once

#include "config/config.h"

/* It changes under rcu_writer_lock. */
struct redis_config {
    char *file;                      /* an absolute path; NULL if the policies were given as text */
    struct redis_settings *settings; /* as last opened or applied; NULL if there was none */
};

/* `file` may be NULL. */
bool redis_config_set(struct redis_config *stored, const struct config *config, const char *file,
                      ratemap_error *error);

/* Prefers the file's current settings if they have this checksum. False if there are none. */
bool redis_config_read(const struct redis_config *stored, uint64_t checksum,
                       struct redis_settings *settings);

void redis_config_free(struct redis_config *stored);
