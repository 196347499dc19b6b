/* The symbols that load_module looks for. Only Meson uses this file: nginx's build generates them.
 */
#include "module.h"

ngx_module_t *ngx_modules[] = {&ngx_http_ratemap_module, NULL};
char *ngx_module_names[] = {(char *)"ngx_http_ratemap_module", NULL};
char *ngx_module_order[] = {NULL};
