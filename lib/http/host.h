/* The host that a request is for. */
#pragma once

#include "http/request.h"

/* Returns it in lower case, without a port or a final dot, or empty text if there is none. It may
 * be written to `buffer`. The start is NULL if the request names two hosts, because servers differ
 * in which one they serve. */
struct span host_find(const ratemap_http_request *request, char buffer[RATEMAP_KEY_MAX]);
