#include "value.h"

#include <ctype.h>

/* "$1" is a capture. */
static bool is_lone_variable(ngx_str_t text)
{
    if (text.len < 2 || text.data[0] != '$' || isdigit(text.data[1]))
        return false;
    for (size_t i = 1; i < text.len; i++) {
        if (!isalnum(text.data[i]) && text.data[i] != '_')
            return false;
    }
    return true;
}

bool value_compile(ngx_conf_t *cf, ngx_str_t text, struct value *value)
{
    *value = (struct value){.text = text};
    if (ngx_http_script_variables_count(&text) == 0)
        return true;

    if (is_lone_variable(text)) {
        ngx_int_t index =
            ngx_http_get_variable_index(cf, &(ngx_str_t){text.len - 1, text.data + 1});
        value->kind = VALUE_VARIABLE;
        value->variable = (ngx_uint_t)index;
        return index != NGX_ERROR;
    }

    value->kind = VALUE_SCRIPT;
    value->script = ngx_palloc(cf->pool, sizeof *value->script);
    ngx_http_compile_complex_value_t job = {
        .cf = cf, .value = &text, .complex_value = value->script};
    return value->script && ngx_http_compile_complex_value(&job) == NGX_OK;
}
