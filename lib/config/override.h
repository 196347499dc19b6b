/* An override's limit: how it is read and printed, and how it follows a change of its policy. */
#pragma once

#include "config/policy.h"

/* Reads a limit that replaces the policy's `limit` line. `burst_milli` is 0 for the default. The
 * period of a limit without one, for `concurrency`, is 0. */
bool entry_override(const struct source *source, const struct entry *entry,
                    const struct policy *policy, uint64_t burst_milli, struct limit *limit);

/* Derives the burst and queue that go with a count and period. A value that the policy sets stays,
 * and so does the burst if `has_burst`. */
struct limit override_with_bucket(const struct policy *policy, struct limit limit, bool has_burst);

/* The limit that an override gives under a policy, which may have changed since it was set. A
 * window gets the same rate in the policy's period, rounded up. The result is always valid. */
struct limit override_fitted(const struct policy *policy, struct limit limit);

/* A fitted limit as in a policy file: "50000/month", "10/15m" or "20". */
struct formatted format_override(const struct policy *policy, const struct limit *limit);
