/* /auth: a proxy asks whether the routes admit its client's request. */
#pragma once

#include "serve/worker.h"

void answer_auth(struct worker *worker, struct evhttp_request *request);
