/* Defines the $ratemap_* variables, and the hidden variable that holds a request's state. */
#include "request.h"

static ngx_int_t get_field(ngx_http_request_t *r, ngx_http_variable_value_t *value, uintptr_t field)
{
    const struct request_state *state = state_of(r);
    char buffer[RATEMAP_FIELD_SIZE];
    ratemap_text found = {0};

    /* `check` is NULL while the check itself is evaluating its arguments. */
    if (state && state->check)
        found = ratemap_worker_field(state->check, (ratemap_field)field, buffer);

    ngx_str_t text = {found.length, (u_char *)found.start};
    if (found.start == buffer)
        text.data = ngx_pstrdup(r->pool, &text);
    *value = (ngx_http_variable_value_t){
        .len = (uint16_t)text.len,
        .valid = text.data != NULL,
        .not_found = text.data == NULL,
        .data = text.data,
    };
    return NGX_OK;
}

static ngx_int_t get_nothing(ngx_http_request_t *r, ngx_http_variable_value_t *value,
                             uintptr_t data)
{
    (void)r, (void)data;
    value->not_found = 1;
    return NGX_OK;
}

/* The name contains a space, so no configuration can refer to this variable. */
static ngx_int_t add_state_variable(ngx_conf_t *cf)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_ratemap_module);
    ngx_str_t name = ngx_string("ratemap state");
    ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOHASH);
    ngx_int_t index = ngx_http_get_variable_index(cf, &name);

    if (!variable || index == NGX_ERROR)
        return NGX_ERROR;
    variable->get_handler = get_nothing;
    conf->state_index = (ngx_uint_t)index;
    return NGX_OK;
}

ngx_int_t variables_install(ngx_conf_t *cf)
{
    for (ratemap_field field = 0; field < RATEMAP_FIELD_COUNT; field++) {
        u_char text[RATEMAP_FIELD_SIZE];
        u_char *end =
            ngx_snprintf(text, sizeof text, "ratemap_%s", ratemap_worker_field_name(field));
        ngx_str_t name = {(size_t)(end - text), text}; /* nginx copies it */
        ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);

        if (!variable)
            return NGX_ERROR;
        variable->get_handler = get_field;
        variable->data = field;
    }
    return add_state_variable(cf);
}
