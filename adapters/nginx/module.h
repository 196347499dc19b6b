/* The directives, as nginx has read them. */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <ratemap.h>

/* nginx puts every module's symbols in one namespace. */
#define INTERNAL __attribute__((visibility("hidden")))

/* Keeps a rare case's registers and stack out of the usual one. */
#define NEVER_INLINE __attribute__((noinline))

struct main_conf {
    ngx_str_t file;     /* absolute and NUL-terminated; empty without ratemap_config */
    ratemap *validated; /* only while the configuration is being read */
    bool is_private;
    ngx_array_t mentions; /* of struct mention */
    ngx_uint_t verdict_slot;
};

enum mode { MODE_INHERITED, MODE_OFF, MODE_ROUTES, MODE_RULES };
enum on_error { ON_ERROR_ALLOW, ON_ERROR_DENY };

struct location_conf {
    enum mode mode;
    ngx_array_t rules; /* of struct rule */
    ngx_uint_t denial_status;
    ngx_uint_t on_error;
    ngx_uint_t log_level;
};

extern ngx_module_t ngx_http_ratemap_module;

static inline const struct location_conf *location_of(const ngx_http_request_t *r)
{
    return ngx_http_get_module_loc_conf(r, ngx_http_ratemap_module);
}

static inline ratemap_text text_of(ngx_str_t string)
{
    return (ratemap_text){(const char *)string.data, string.len};
}

static inline ngx_str_t string_of(const char *text)
{
    return (ngx_str_t){strlen(text), (u_char *)text};
}

/* Logs why the directive in hand is wrong, and gives what its handler must return. */
#define REFUSE(cf, ...) (ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, __VA_ARGS__), conf_error())

static inline char *conf_error(void)
{
    return NGX_CONF_ERROR; /* NOLINT(performance-no-int-to-ptr) */
}
