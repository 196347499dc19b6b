#pragma once

#include "directives.h"

/* The outcome of one step, which lasts as long as the request's pool. */
struct charge {
    int status; /* RATEMAP_OK, RATEMAP_DENIED or an error */
    ratemap_decision decision;
    const char *route; /* or NULL */
    size_t count;
    ratemap_request *requests;
    ratemap_decision *each;
};

/* Checks a rule; any permits are released with the pool. NULL if it does not apply to `r`. */
struct charge *charge_take(request_rec *r, const struct rule *rule, bool is_strict);

/* Releases its permits now, and with `refunds` takes back the rest too. `charge` may be NULL. */
void charge_give_back(struct charge *charge, bool refunds);

/* The request that the decision is about, or NULL. */
const ratemap_request *charge_decider(const struct charge *charge);
