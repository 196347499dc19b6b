/* Charges and refunds a route's requests by their response. */
#pragma once

#include "base/sized_struct.h"
#include "config/settlement.h"

static inline bool response_is_valid(const ratemap_http_response *response)
{
    return sized_is_valid(response, HTTP_RESPONSE_SIZE_MIN) &&
           sized_is_understood(response, sizeof *response) && response->elapsed_ns >= 0;
}

static inline int response_status(const ratemap_http_response *response)
{
    return response->status ? response->status : STATUS_HUNG_UP;
}

/* Settles one request that `decision` has admitted. Returns RATEMAP_OK or an error. Sets
 * `lacks_cost` if the response should have given the cost, and did not. */
int request_settle(const ratemap_request *request, const ratemap_decision *decision,
                   const ratemap_http_response *response, bool *lacks_cost);
