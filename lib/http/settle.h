/* Charges and refunds a route's requests by their response. */
#pragma once

#include <ratemap.h>

bool response_is_valid(const ratemap_http_response *response);

/* Settles one request that `decision` has admitted. Returns RATEMAP_OK or an error. Sets
 * `lacks_cost` if the response should have given the cost, and did not. */
int request_settle(const ratemap_request *request, const ratemap_decision *decision,
                   const ratemap_http_response *response, bool *lacks_cost);
