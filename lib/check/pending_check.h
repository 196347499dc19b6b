/* A multi-check that needs a reply from Redis, or waits for a permit. It lives on the heap with a
 * copy of its requests, so the caller can return to its event loop and resume it later.
 */
#pragma once

#include "check/multi_check.h"

/* The parts must be prepared and not charged. Returns NULL if out of memory. */
struct pending_check *pending_check_begin(const struct multi_check *multi);

/* Never blocks. Call it again only if it returns RATEMAP_PENDING. */
int pending_check_advance(struct pending_check *pending);

/* Call these only while the check is pending. */
void pending_check_await(const struct pending_check *pending);
void pending_check_cancel(struct pending_check *pending);

/* Reports the status that pending_check_advance returned. `out` and `each` may be NULL. */
void pending_check_report(const struct pending_check *pending, int status, ratemap_ticket ticket,
                          ratemap_decision *out, ratemap_decision *each);

/* For a finished check whose requests are from routes. */
void pending_check_count_routes(const struct pending_check *pending);

bool pending_check_uses_map(const struct pending_check *pending, const ratemap *map);
void pending_check_free(struct pending_check *pending);
