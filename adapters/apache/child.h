#pragma once

#include "module.h"

void child_init(apr_pool_t *pool, server_rec *server);

/* The map to check with, and with its syncer running if it needs one; or NULL. */
ratemap *child_map(void);

/* Logs a failure of the limiter, once in this process for each code. */
void child_complain(const request_rec *r, int code);

/* For a `lost` map that is NULL or destroyed: another one, or NULL. */
ratemap *child_recover(ratemap *lost);
