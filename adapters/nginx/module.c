/* Reading a configuration changes nothing outside it, since it may be only a test, or fail further
 * on. What it says takes effect in init_module, which nginx calls once there is no way back.
 */
#include "module.h"

#include "../../tools/common/policy_file.h"
#include "request.h"
#include "response.h"
#include "lifecycle.h"
#include "return.h"
#include "directives.h"
#include "variables.h"
#include "verdict.h"

static void close_validated(void *argument)
{
    struct main_conf *conf = argument;

    ratemap_close(conf->validated);
    conf->validated = NULL;
}

static char *read_config(ngx_conf_t *cf, ngx_command_t *command, void *argument)
{
    struct main_conf *conf = argument;
    ratemap_error error;

    (void)command;
    if (conf->file.data)
        return REFUSE(cf, "\"ratemap_config\" is given twice; put all policies in one file");

    conf->file = ((ngx_str_t *)cf->args->elts)[1];
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(cf->temp_pool, 0);
    if (!cleanup || ngx_conf_full_name(cf->cycle, &conf->file, 1) != NGX_OK)
        return conf_error();
    cleanup->handler = close_validated;
    cleanup->data = conf;

    const char *path = (const char *)conf->file.data;
    conf->validated = policy_file_open(path, RATEMAP_OPEN_VALIDATE_ONLY, &error);
    if (!conf->validated)
        return REFUSE(cf, "ratemap: %s", error.message);

    /* Validation excuses a file that does not say which region it means. */
    conf->is_private = !ratemap_region_path(conf->validated);
    if (conf->is_private) {
        ratemap_close(policy_file_open(path, RATEMAP_OPEN_ATTACH_ONLY, &error));
        if (error.code == RATEMAP_ERR_CONFIG)
            return REFUSE(cf, "ratemap: %s", error.message);
    }
    return NGX_CONF_OK;
}

static void *create_main_conf(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_pcalloc(cf->pool, sizeof *conf);

    if (!conf ||
        ngx_array_init(&conf->mentions, cf->temp_pool, 8, sizeof(struct mention)) != NGX_OK)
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

    (void)cf;
    if (conf->mode == MODE_INHERITED) {
        conf->mode = outer->mode;
        conf->rules = outer->rules;
    }
    ngx_conf_merge_uint_value(conf->denial_status, outer->denial_status,
                              NGX_HTTP_TOO_MANY_REQUESTS);
    ngx_conf_merge_uint_value(conf->on_error, outer->on_error, ON_ERROR_ALLOW);
    ngx_conf_merge_uint_value(conf->log_level, outer->log_level, NGX_LOG_ERR);
    return NGX_CONF_OK;
}

static ngx_int_t install_handlers(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_ratemap_module);

    if (!mentions_are_known(cf, conf) || !verdict_reserve_slot(cf, &conf->verdict_slot))
        return NGX_ERROR;

    /* The chain of filters is global, and a reload that fails leaves it as that reload made it. */
    filter_install();
    if (!conf->file.data)
        return NGX_OK;
    return_install(cf);
    return check_install(cf);
}

static ngx_int_t init_module(ngx_cycle_t *cycle)
{
    if (ngx_test_config || ngx_process == NGX_PROCESS_SIGNALLER)
        return NGX_OK;

    struct main_conf *conf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_ratemap_module);
    if (conf)
        verdict_slot = conf->verdict_slot;
    limiter_configure(conf && conf->file.data ? conf : NULL, cycle->log);
    return NGX_OK;
}

static ngx_int_t init_process(ngx_cycle_t *cycle)
{
    (void)cycle;
    if (ngx_process != NGX_PROCESS_HELPER)
        limiter_inherit();
    return NGX_OK;
}

static void exit_process(ngx_cycle_t *cycle)
{
    (void)cycle;
    limiter_close();
}

static ngx_conf_num_bounds_t denial_statuses = {ngx_conf_check_num_bounds, 400, 599};

static ngx_conf_enum_t error_choices[] = {
    {ngx_string("allow"), ON_ERROR_ALLOW},
    {ngx_string("deny"), ON_ERROR_DENY},
    {ngx_null_string, 0},
};

static ngx_conf_enum_t log_levels[] = {
    {ngx_string("info"), NGX_LOG_INFO},
    {ngx_string("notice"), NGX_LOG_NOTICE},
    {ngx_string("warn"), NGX_LOG_WARN},
    {ngx_string("error"), NGX_LOG_ERR},
    {ngx_null_string, 0},
};

#define ANY_BLOCK (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF)

static ngx_command_t commands[] = {
    {ngx_string("ratemap_config"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1, read_config,
     NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
    {ngx_string("ratemap"), ANY_BLOCK | NGX_CONF_1MORE, rule_read, NGX_HTTP_LOC_CONF_OFFSET, 0,
     NULL},
    {ngx_string("ratemap_status"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_num_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, denial_status), &denial_statuses},
    {ngx_string("ratemap_on_error"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, on_error), error_choices},
    {ngx_string("ratemap_log_level"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, log_level), log_levels},
    ngx_null_command,
};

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
    .commands = commands,
    .type = NGX_HTTP_MODULE,
    .init_module = init_module,
    .init_process = init_process,
    .exit_process = exit_process,
};
