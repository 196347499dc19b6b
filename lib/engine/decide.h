/* Deciding for one key in a policy's table. `out` may be NULL. */
#pragma once

#include "engine/view.h"

enum action {
    ACTION_CHECK,
    ACTION_PEEK,
    ACTION_CHARGE,
    ACTION_REFUND,
    ACTION_UNDO,
    ACTION_RELEASE,
    ACTION_RENEW,
    ACTION_RESET,
    ACTION_RETURN, /* the undo of what a lease has paid for */
};

struct operation {
    enum action action;
    enum timing timing;
    uint64_t fingerprint;

    /* The cost, in the algorithm's units, is for every action; the rest is for those that name an
     * earlier request. A refund that ends unfinished leaves the cost at what is still to go. */
    struct receipt terms;
};

/* The one that was compiled for a row of `algorithms`. */
decider *decider_for(uint32_t algorithm);

/* A public permit names its key, so that releasing it takes nothing else. */
enum { PERMIT_FINGERPRINT, PERMIT_NUMBER };

static inline ratemap_permit permit_pack(uint64_t fingerprint, uint64_t number)
{
    return (ratemap_permit){
        {[PERMIT_FINGERPRINT] = number ? fingerprint : 0, [PERMIT_NUMBER] = number}};
}
