/* Finding room for a key that is not in its table. */
#pragma once

#include "engine/view.h"

/* Lasts for one call, over all its attempts. */
struct newcomer {
    uint64_t fingerprint;
    enum timing timing;
    uint64_t weight; /* it may evict a key that has used less than this */
    bool has_robbed;

    struct place place;     /* with WELCOME_ROOM */
    bool evicts;            /* whether that place holds a live key */
    uint64_t room_after_ns; /* with WELCOME_FULL */
};

enum welcome {
    WELCOME_ROOM,
    WELCOME_FULL,  /* of keys that it may not evict */
    WELCOME_AGAIN, /* the table has changed: look for the key again */
    WELCOME_STALE, /* the view is no longer current */
};

/* Picks a place without taking it. */
enum welcome newcomer_look(struct newcomer *newcomer, const struct view *view);

/* Picks a place and makes it a secured claim. */
enum welcome newcomer_claim(struct newcomer *newcomer, const struct view *view);
