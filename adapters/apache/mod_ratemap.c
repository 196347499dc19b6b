/* Registers the module, and creates and merges its configuration. <IfModule> uses this file's name.
 */
#include "module.h"

static void *create_section(apr_pool_t *pool, char *path)
{
    (void)path;
    return apr_pcalloc(pool, sizeof(struct section));
}

static void *merge_sections(apr_pool_t *pool, void *outer, void *inner)
{
    struct section *merged = apr_pmemdup(pool, outer, sizeof *merged);
    const struct section *own = inner;

    if (own->steps) {
        merged->steps = own->steps;
        merged->is_off = own->is_off;
    }
    if (own->denial_status)
        merged->denial_status = own->denial_status;
    if (own->on_error)
        merged->on_error = own->on_error;
    return merged;
}

static void register_hooks(apr_pool_t *pool)
{
    (void)pool;
    lifecycle_register_hooks();
    request_register_hooks();
    body_register_filter();
    response_register_filter();
    settle_register_filter();
    drain_register_filter();
}

module ratemap_module = {
    STANDARD20_MODULE_STUFF,
    .create_dir_config = create_section,
    .merge_dir_config = merge_sections,
    .cmds = directives,
    .register_hooks = register_hooks,
};
