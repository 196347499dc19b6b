/* Decides for a key that has credit, which pays for what its regular allowance does not cover. */
#pragma once

#include "engine/override.h"

/* A key's credit that is in force. */
struct credit {
    struct record_ref ref; /* without a head if there is none */
    struct record_data data;
    uint64_t left_ns;
};

/* Returns false if the caller must start again with the current view. */
bool credit_find(struct credit *credit, const struct view *view, uint64_t fingerprint,
                 enum timing timing);

/* Lets a cluster policy's key spend the credit in Redis. */
void credit_add_to_quota(const struct credit *credit, struct key_view *key);

/* For a policy on this host. `out` is required for a decision, and does not include the credit. */
struct check_result credit_decide(const struct credit *credit, const struct view *view,
                                  struct call *call, ratemap_decision *out);

uint64_t credit_left_milli(const struct credit *credit);

/* Stores the balance that Redis has reported. */
void credit_set_left(const struct credit *credit, uint64_t left_milli);
