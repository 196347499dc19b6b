/* The module's configuration, and the functions that set the module up. */
#pragma once

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <ratemap.h>

/* nginx loads all modules into one symbol namespace. */
#define INTERNAL __attribute__((visibility("hidden")))

/* Keeps a rare case from adding register saves and stack space to the fast path. */
#define NEVER_INLINE __attribute__((noinline))

/* Keeps a function on the fast path free of a call, although rare cases use it too. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define NS_PER_MS       INT64_C(1000000)
#define COST_LENGTH_MAX 63

struct main_conf {
    ngx_str_t file;         /* absolute and NUL-terminated; empty without ratemap_config */
    ratemap *validated;     /* open only while the configuration is being parsed */
    ngx_array_t references; /* of struct reference */
    ngx_uint_t state_index; /* see request.h */
};

/* A directive that needs the policy file. ratemap_config may come later, so it is checked last. */
struct reference {
    ngx_str_t policy; /* empty unless the name is literal */
    ngx_str_t file;
    ngx_uint_t line;
};

enum mode { MODE_INHERITED, MODE_OFF, MODE_ROUTES, MODE_RULES };

struct location_conf {
    enum mode mode;
    ngx_array_t rules; /* of ratemap_worker_rule, whose `data` is a struct arguments */
    ngx_uint_t denial_status;
    ngx_uint_t on_error; /* 0 or RATEMAP_BEGIN_FAIL_CLOSED */
    ngx_uint_t log_level;
};

/* An argument that contains variables. A lone variable has an index instead of a script, so that
 * its value can be read without an allocation and a copy. */
struct argument {
    ngx_http_complex_value_t *script;
    ngx_uint_t variable_index;
};

struct arguments {
    struct argument policy, key, cost;
};

extern ngx_module_t ngx_http_ratemap_module;

/* directives.c */
INTERNAL extern ngx_command_t directives[];
INTERNAL bool directives_check_references(ngx_conf_t *cf, const struct main_conf *conf);
INTERNAL void directives_find_header_keys(ngx_conf_t *cf, const struct location_conf *conf);

/* lifecycle.c */
INTERNAL extern ratemap_worker *worker;
INTERNAL ngx_int_t lifecycle_init_module(ngx_cycle_t *cycle);
INTERNAL ngx_int_t lifecycle_init_process(ngx_cycle_t *cycle);
INTERNAL void lifecycle_exit_process(ngx_cycle_t *cycle);

/* Each of these registers the handlers of the file that it is named after. */
INTERNAL void body_install(void);
INTERNAL ngx_int_t request_install(ngx_conf_t *cf);
INTERNAL void response_install(void);
INTERNAL void return_directive_install(ngx_conf_t *cf);
INTERNAL ngx_int_t variables_install(ngx_conf_t *cf);

static inline ratemap_text text_of(ngx_str_t string)
{
    return (ratemap_text){(const char *)string.data, string.len};
}

static inline ngx_str_t string_of(const char *text)
{
    return (ngx_str_t){strlen(text), (u_char *)text};
}
