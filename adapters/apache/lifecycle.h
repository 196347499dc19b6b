#pragma once

#include "module.h"

int parent_check_config(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch,
                        server_rec *server);
int parent_post_config(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch,
                       server_rec *server);

/* What children inherit. NULL if there is no policy file, or a restart could not open it. */
ratemap *parent_map(void);
