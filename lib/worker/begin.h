/* Checks a request, by the routes or by a server's rules. */
#pragma once

#include <ratemap.h>

#define BEGIN_FLAGS ((uint32_t)(RATEMAP_BEGIN_FAIL_CLOSED | RATEMAP_BEGIN_NO_PREPARE))

/* The slow path of ratemap_worker_begin, which handles any request. */
int begin_request(ratemap_worker *worker, const ratemap_worker_request *request,
                  ratemap_worker_check **check, ratemap_error *error);
