/* What a worker logs and counts. */
#pragma once

#include "http/routes.h"
#include "worker/worker.h"

/* `request` is the context of the request that caused the line, or NULL. */
PRINTF_LIKE(4, 5)
void worker_log(ratemap_worker *worker, ratemap_log_level level, void *request, const char *format,
                ...);

/* Logs "PREFIX: MESSAGE", once for each error code until the worker next opens a map. */
void worker_log_failure(ratemap_worker *worker, void *request, const char *prefix,
                        const ratemap_error *error);

/* Like fail, with the name of the policy file in front if there is one. */
PRINTF_LIKE(4, 5)
void worker_fail(const ratemap_worker *worker, ratemap_error *error, int code, const char *format,
                 ...);

/* These log what opening a map found: the file's warnings, and the changes to the region. */
void worker_log_warnings(ratemap_worker *worker, const ratemap *map);
void worker_log_changes(ratemap_worker *worker, const ratemap *map);

/* Applies the worker's file to `map`, and logs the same. */
void worker_apply_and_log(ratemap_worker *worker, ratemap *map, ratemap_error *error);

/* Logs the first fallback of each kind in each route. ratemap_route_check counts them all. */
void worker_log_route_fallback(ratemap_worker *worker, void *request,
                               const struct key_fallback *fallback);

/* The same for a response that the caller does not see, or else that lacks the cost. */
void worker_log_response_fallback(ratemap_worker *worker, void *request,
                                  const struct route_terms *terms, bool sees_response);

/* For a rule whose key is the client's address. Counts a fallback and logs the rule's first, if the
 * rule asked for another key or there is a `client_cause`. */
void worker_report_rule_fallback(ratemap_worker *worker, void *request, const ratemap *map,
                                 ratemap_worker_rule *rule, const char *client_cause);

/* Counts a request that ended with the error `status`. `ref` may be NULL. */
void worker_count_failure(ratemap_worker *worker, const ratemap_worker_ref *ref, int status,
                          bool fails_closed);

/* Adds the failures that were counted while there was no region to the region of `map`. */
void worker_save_counts(ratemap_worker *worker, const ratemap *map);
