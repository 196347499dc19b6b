/* Registers the module with nginx, and creates and merges its configuration. */
#include "module.h"

static void *create_main_conf(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_pcalloc(cf->pool, sizeof *conf);

    if (!conf ||
        ngx_array_init(&conf->references, cf->temp_pool, 8, sizeof(struct reference)) != NGX_OK)
        return NULL;
    return conf;
}

static void *create_location_conf(ngx_conf_t *cf)
{
    struct location_conf *conf = ngx_pcalloc(cf->pool, sizeof *conf);

    if (conf)
        conf->denial_status = conf->on_error = conf->log_level = NGX_CONF_UNSET_UINT;
    return conf;
}

static char *merge_location_conf(ngx_conf_t *cf, void *parent, void *child)
{
    const struct location_conf *outer = parent;
    struct location_conf *conf = child;

    if (conf->mode == MODE_INHERITED) {
        conf->mode = outer->mode;
        conf->rules = outer->rules;
    }
    directives_find_header_keys(cf, conf);
    ngx_conf_merge_uint_value(conf->denial_status, outer->denial_status,
                              NGX_HTTP_TOO_MANY_REQUESTS);
    ngx_conf_merge_uint_value(conf->on_error, outer->on_error, 0);
    ngx_conf_merge_uint_value(conf->log_level, outer->log_level, NGX_LOG_ERR);
    return NGX_CONF_OK;
}

static ngx_int_t install_handlers(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_ratemap_module);

    if (!directives_check_references(cf, conf))
        return NGX_ERROR;

    /* Always install the filters. Their chains are global and a failed reload does not restore
     * them, so the previous configuration may still depend on this one's chains. */
    body_install();
    response_install();
    if (!conf->file.data)
        return NGX_OK;
    return_directive_install(cf);
    return request_install(cf);
}

static ngx_http_module_t hooks = {
    .preconfiguration = variables_install,
    .postconfiguration = install_handlers,
    .create_main_conf = create_main_conf,
    .create_loc_conf = create_location_conf,
    .merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_ratemap_module = {
    NGX_MODULE_V1,
    .ctx = &hooks,
    .commands = directives,
    .type = NGX_HTTP_MODULE,
    .init_module = lifecycle_init_module,
    .init_process = lifecycle_init_process,
    .exit_process = lifecycle_exit_process,
};
