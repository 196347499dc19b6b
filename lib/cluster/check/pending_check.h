/* A check over one policy or several, of which some must be put to Redis. It is kept on the heap
 * with all that it needs, so that it can be left and taken up again.
 */
#pragma once

#include "check/multi_check.h"

struct affair;

/* The parts are prepared, and none is charged. NULL if there is no memory. */
struct affair *affair_begin(const struct joint *joint);

/* Never waits. Returns a status; unless that is RATEMAP_PENDING, it must not be called again. */
int affair_advance(struct affair *affair);

/* While it is pending. */
void affair_await(const struct affair *affair);
void affair_cancel(struct affair *affair);

/* After affair_advance, with its status. Either may be NULL. */
void affair_report(const struct affair *affair, int status, ratemap_ticket ticket,
                   ratemap_decision *out, ratemap_decision *each);

bool affair_concerns(const struct affair *affair, const ratemap *map);
void affair_free(struct affair *affair);
