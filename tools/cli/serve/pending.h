/* Checks that are waiting for Redis. */
#pragma once

#include "serve/outcome.h"

/* Polls the ticket of an outcome that is RATEMAP_PENDING, and calls `reply` once it is decided.
 * If the client hangs up first, the ticket is cancelled. */
void pending_reply(struct worker *worker, struct evhttp_request *request,
                   const struct outcome *outcome, outcome_replier *reply);
