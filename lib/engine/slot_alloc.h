/* Allocates a slot for a key that is not in its table, evicting another key if that is allowed. */
#pragma once

#include "engine/view.h"

/* The state of one call, kept across its retries. */
struct slot_alloc {
    uint64_t fingerprint;
    enum timing timing;
    uint64_t evict_below; /* a key whose usage is lower than this may be evicted */
    bool has_stolen;

    struct slot_ref ref;    /* with ALLOC_OK */
    bool evicts;            /* whether that slot holds a live key */
    uint64_t room_after_ns; /* with ALLOC_FULL */
};

enum alloc_result {
    ALLOC_OK,
    ALLOC_FULL,  /* every candidate slot holds a key that may not be evicted */
    ALLOC_RETRY, /* the table has changed: look for the key again */
    ALLOC_STALE, /* the view is no longer current */
};

/* Chooses a slot without claiming it. */
enum alloc_result slot_alloc_choose(struct slot_alloc *alloc, const struct view *view);

/* Chooses a slot, claims it and confirms the claim. */
enum alloc_result slot_alloc_claim(struct slot_alloc *alloc, const struct view *view);
