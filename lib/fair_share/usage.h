/* How much of a fair share is in use, and by which keys. Keys may come and go meanwhile. */
#pragma once

#include "engine/view.h"

struct fair_usage {
    double in_use; /* in permits, or in tokens per period */
    uint64_t keys;
    size_t count;
    struct key_usage {
        uint64_t fingerprint;
        double in_use;
    } heaviest[RATEMAP_HEAVIEST_KEYS_MAX]; /* the heaviest first */
};

/* Returns false if the view has become stale. */
bool fair_usage_read(const struct view *view, struct fair_usage *usage);
