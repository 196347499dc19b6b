/* What a check came to, whether it was known at once or polled. */
#pragma once

#include "serve/query.h"
#include "serve/worker.h"

struct outcome {
    int status;
    ratemap_decision decision;
    ratemap_decision each[RATEMAP_REQUESTS_MAX];
    size_t count;
    struct parameter key;
};

/* Waits out any delay first. Keeps no pointer into `outcome`. */
typedef void outcome_replier(struct worker *worker, struct evhttp_request *request,
                             const struct outcome *outcome);
