/* Finds a policy for a worker, by its name or its definition. */
#pragma once

#include "worker/worker.h"

/* ratemap_worker_find for a given map. A name that may come from a client must not add a policy, so
 * it has `may_define` false. */
int worker_find(ratemap_worker *worker, const ratemap_worker_ref *ref, ratemap_text name,
                bool may_define, ratemap_policy **policy, ratemap_error *error);
