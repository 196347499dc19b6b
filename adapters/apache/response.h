/* What a client, an application and a log are told of a charge. */
#pragma once

#include "charge.h"

enum variable {
    VAR_STATUS,
    VAR_ROUTE,
    VAR_POLICY,
    VAR_KEY,
    VAR_REASON,
    VAR_LIMIT,
    VAR_REMAINING,
    VAR_RETRY_AFTER,
    VAR_DELAY,
    VARIABLES
};

struct answer {
    const char *variables[VARIABLES]; /* each may be NULL */
    size_t header_count;
    ratemap_header headers[RATEMAP_HEADERS_MAX];
};

void answer_compose(struct answer *answer, const struct charge *charge, apr_pool_t *pool);
void answer_set_variables(const struct answer *answer, request_rec *r);

void answer_register_filter(void);
void answer_insert_filter(struct answer *answer, request_rec *r);
