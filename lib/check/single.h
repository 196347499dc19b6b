/* A call on one key for the library's own use. */
#pragma once

#include "engine/operation.h"

/* Charges or refunds `cost` for a request that was checked `elapsed_ns` ago. With RATEMAP_NOWAIT it
 * hands a cluster policy's change to the syncer, and does not wait for the reply. */
int request_adjust(const ratemap_request *request, enum action action, double cost,
                   int64_t elapsed_ns);

/* Peeks at `cost` with the request's time and weight. */
int request_peek(const ratemap_request *request, double cost, ratemap_decision *out);
