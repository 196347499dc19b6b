/* What load_module looks for. nginx's own build writes this file for itself. */
#include "module.h"

ngx_module_t *ngx_modules[] = {&ngx_http_ratemap_module, NULL};
char *ngx_module_names[] = {(char *)"ngx_http_ratemap_module", NULL};
char *ngx_module_order[] = {NULL};
