/* The quota of a key that has an override or a credit, as the syncer needs it. */
#pragma once

#include "cluster/syncer/lease_registry.h"

/* Returns the policy's quota, or `storage` if the key has one of its own. */
const struct quota *key_quota_find(const struct cluster_policy *policy, uint64_t fingerprint,
                                   struct quota *storage);

/* Updates a leased key's quota. If its limit has changed, this makes it return its tokens, and
 * returns true. */
bool key_quota_refresh(struct leased_key *key);

/* Stores the balance that Redis has reported for a credit, unless that has changed meanwhile. */
void key_quota_set_credit(const struct cluster_policy *policy, uint64_t fingerprint,
                          uint64_t credit_id, uint64_t granted_milli, uint64_t left_milli);
