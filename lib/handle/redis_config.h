/* Where a map's [redis] came from. The region has only its checksum: whoever can write there must
 * not be able to send a syncer, and its password, elsewhere.
 */
#pragma once

#include "config/config.h"

/* Changes under rcu_writer_lock. */
struct redis_config {
    char *file;                      /* absolute; NULL for text */
    struct redis_settings *settings; /* as last opened or applied; NULL if there was none */
};

/* `file` may be NULL. */
bool redis_config_note(struct redis_config *origin, const struct config *config, const char *file,
                       ratemap_error *error);

/* Prefers the file as it is now, if its settings have this checksum. False if there are none. */
bool redis_config_read(const struct redis_config *origin, uint64_t checksum,
                       struct redis_settings *settings);

void redis_config_free(struct redis_config *origin);
