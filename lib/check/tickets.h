/* The process's pending checks, which ratemap_poll and ratemap_cancel look up by ticket. */
#pragma once

#include "check/pending_check.h"

/* Takes ownership of `pending`. If out of memory, it cancels the check and returns ticket 0. */
ratemap_ticket tickets_issue(struct pending_check *pending);

/* Sets whether the routes of its requests count the check, and the client that a denial may ban.
 * The ticket must have just been issued. */
void tickets_attribute(ratemap_ticket ticket, bool counts_routes, struct address client);

void tickets_cancel_for(const ratemap *map);
