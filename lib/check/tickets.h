/* The checks of this process that are waiting for Redis, and have been left for now. */
#pragma once

#include "check/pending_check.h"

/* Takes over a pending affair. If there is no memory it is cancelled, and the ticket is 0. */
ratemap_ticket tickets_issue(struct pending_check *pending);

/* For a ticket that has just been issued. */
void tickets_attribute(ratemap_ticket ticket, ratemap_route *route);

void tickets_cancel_for(const ratemap *map);
