/* A check over one policy or several, of which some must be put to Redis. It is kept on the heap
 * with all that it needs, so that it can be left and taken up again.
 */
#pragma once

#include "check/multi_check.h"

struct pending_check;

/* The parts are prepared, and none is charged. NULL if there is no memory. */
struct pending_check *pending_check_begin(const struct multi_check *multi);

/* Never waits. Returns a status; unless that is RATEMAP_PENDING, it must not be called again. */
int pending_check_advance(struct pending_check *pending);

/* While it is pending. */
void pending_check_await(const struct pending_check *pending);
void pending_check_cancel(struct pending_check *pending);

/* After pending_check_advance, with its status. Either may be NULL. */
void pending_check_report(const struct pending_check *pending, int status, ratemap_ticket ticket,
                          ratemap_decision *out, ratemap_decision *each);

bool pending_check_uses_map(const struct pending_check *pending, const ratemap *map);
void pending_check_free(struct pending_check *pending);
