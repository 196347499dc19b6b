/* $ratemap_status and the rest. */
#pragma once

#include "module.h"

INTERNAL ngx_int_t variables_install(ngx_conf_t *cf);
