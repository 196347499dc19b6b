#pragma once

#include "serve/worker.h"

/* /check/NAMES?key=K&cost=C. `encoded_names` is as it stands in the path; `query` may be NULL. */
void answer_check(struct worker *worker, struct evhttp_request *request, const char *encoded_names,
                  const char *query);
