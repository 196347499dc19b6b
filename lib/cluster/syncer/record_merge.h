/* Merges a record from Redis with this host's own. The caller holds the region's lock. */
#pragma once

#include "cluster/syncer/record_codec.h"
#include "control/lock.h"

struct merger {
    struct locked_map locked;
    uint64_t next_sweep_ns; /* a sweep reads the whole table, so a full one is swept only rarely */
    ratemap_error error;
};

/* Returns false if the record could not be stored. */
bool record_merge(struct merger *merger, const struct remote_record *remote);
