/* A directive's argument, which may hold variables. */
#pragma once

#include "module.h"

/* All zeros is the empty text. */
struct value {
    enum { VALUE_LITERAL, VALUE_VARIABLE, VALUE_SCRIPT } kind;
    ngx_str_t text;
    ngx_uint_t variable;
    ngx_http_complex_value_t *script;
};

INTERNAL bool value_compile(ngx_conf_t *cf, ngx_str_t text, struct value *value);

/* A lone variable is read in place, where a script would measure, allocate and copy it. */
static inline bool value_get(ngx_http_request_t *r, const struct value *value, ngx_str_t *text)
{
    if (value->kind == VALUE_LITERAL) {
        *text = value->text;
        return true;
    }
    if (value->kind == VALUE_SCRIPT) {
        ngx_str_t made; /* so that `text` may stay in registers */
        bool is_made = ngx_http_complex_value(r, value->script, &made) == NGX_OK;
        *text = is_made ? made : (ngx_str_t){0};
        return is_made;
    }

    const ngx_http_variable_value_t *found = ngx_http_get_flushed_variable(r, value->variable);
    *text = found && !found->not_found ? (ngx_str_t){found->len, found->data} : (ngx_str_t){0};
    return true;
}
