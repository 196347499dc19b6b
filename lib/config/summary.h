/* Human-readable summaries of policies and routes. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* "10 per 15 minutes, in an exact sliding window" */
struct formatted format_limit(const struct policy *policy);

/* The limit, followed by any `reserve` and `max_wait`. */
void summarize_policy(char *summary, size_t size, const struct policy *policy);

/* "shared by the cluster, in leases of 50; without Redis, denies everything" */
struct formatted format_sharing(const struct sharing *sharing, const struct policy *local_share);

/* Joins stored entries into one line, truncated to fit: "match /login; apply api by ip". */
void summarize_lines(char *summary, size_t size, const char *lines);

/* "auto", "off" or "50". */
struct formatted format_lease(const struct sharing *sharing);
