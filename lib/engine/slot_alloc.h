/* Finding room for a key that is not in its table. */
#pragma once

#include "engine/view.h"

/* Lasts for one call, over all its attempts. */
struct slot_alloc {
    uint64_t fingerprint;
    enum timing timing;
    uint64_t weight; /* it may evict a key that has used less than this */
    bool has_stolen;

    struct slot_ref place;  /* with ALLOC_OK */
    bool evicts;            /* whether that place holds a live key */
    uint64_t room_after_ns; /* with ALLOC_FULL */
};

enum alloc_result {
    ALLOC_OK,
    ALLOC_FULL,  /* of keys that it may not evict */
    ALLOC_RETRY, /* the table has changed: look for the key again */
    ALLOC_STALE, /* the view is no longer current */
};

/* Picks a place without taking it. */
enum alloc_result slot_alloc_choose(struct slot_alloc *alloc, const struct view *view);

/* Picks a place and makes it a secured claim. */
enum alloc_result slot_alloc_claim(struct slot_alloc *alloc, const struct view *view);
