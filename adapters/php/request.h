/* The HTTP request that PHP is answering. */
#pragma once

#include "php_ratemap.h"

/* Returns false if there is none, as on the command line. The texts last until PHP code runs. */
bool request_read(ratemap_http_request *request);
