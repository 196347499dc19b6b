/* Computes the smallest limit that would have admitted all of a client's requests. */
#pragma once

#include "replay/traffic.h"

/* Sets each client's required limit and each policy's recommendations. `traffic` must be sorted.
 * Prints an error on failure. */
bool required_limits_compute(struct traffic *traffic);

/* The policy key that sets the bucket's size: "burst" or "queue", or NULL for a window. */
const char *bucket_size_key(const struct replay_policy *policy);

/* True if the size equals N, as it does by default. It is then assumed to change with N. */
bool bucket_size_tracks_limit(const struct replay_policy *policy);
