/* Parses and validates the module's directives. */
#include "module.h"

#include <ctype.h>

/* Logs an error in the current directive, and evaluates to what its handler must return. */
#define REJECT(cf, ...) (ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, __VA_ARGS__), conf_error())

static char *conf_error(void)
{
    return NGX_CONF_ERROR; /* NOLINT(performance-no-int-to-ptr) */
}

static ratemap *open_policy_file(const struct main_conf *conf, uint64_t flags, ratemap_error *error)
{
    ratemap_options options = {sizeof options, (const char *)conf->file.data, .flags = flags};

    return ratemap_open_with(&options, error);
}

static void close_validated(void *argument)
{
    struct main_conf *conf = argument;

    ratemap_close(conf->validated);
    conf->validated = NULL;
}

static void log_warnings(ngx_conf_t *cf, const ratemap *map)
{
    const char *warning;

    for (size_t i = 0; (warning = ratemap_warning_at(map, i)); i++)
        ngx_log_error(NGX_LOG_WARN, cf->log, 0, "ratemap: %s", warning);
}

static char *parse_config_directive(ngx_conf_t *cf, ngx_command_t *command, void *argument)
{
    struct main_conf *conf = argument;
    ratemap_error error;

    (void)command;
    if (conf->file.data)
        return REJECT(cf, "\"ratemap_config\" is given twice; put all policies in one file");

    conf->file = ((ngx_str_t *)cf->args->elts)[1];
    ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(cf->temp_pool, 0);
    if (!cleanup || ngx_conf_full_name(cf->cycle, &conf->file, 1) != NGX_OK)
        return conf_error();
    cleanup->handler = close_validated;
    cleanup->data = conf;

    conf->validated = open_policy_file(conf, RATEMAP_OPEN_VALIDATE_ONLY, &error);
    if (!conf->validated)
        return REJECT(cf, "ratemap: %s", error.message);
    if (ngx_test_config)
        log_warnings(cf, conf->validated); /* otherwise the worker logs them */

    /* Validation accepts a file without a `region` setting, but attaching does not. */
    if (!ratemap_region_path(conf->validated)) {
        ratemap_close(open_policy_file(conf, RATEMAP_OPEN_ATTACH_ONLY, &error));
        if (error.code == RATEMAP_ERR_CONFIG)
            return REJECT(cf, "ratemap: %s", error.message);
    }
    return NGX_CONF_OK;
}

static bool add_reference(ngx_conf_t *cf, ngx_str_t policy)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_ratemap_module);
    struct reference *reference = ngx_array_push(&conf->references);

    if (reference)
        *reference = (struct reference){policy, cf->conf_file->file.name, cf->conf_file->line};
    return reference;
}

bool directives_check_references(ngx_conf_t *cf, const struct main_conf *conf)
{
    for (ngx_uint_t i = 0; i < conf->references.nelts; i++) {
        const struct reference *reference = (struct reference *)conf->references.elts + i;
        const char *name = (const char *)reference->policy.data; /* nginx adds a NUL */

        if (!conf->validated) {
            ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                          "\"ratemap\" needs \"ratemap_config FILE;\" in the http block in %V:%ui",
                          &reference->file, reference->line);
            return false;
        }
        if (name &&
            (strlen(name) != reference->policy.len || !ratemap_find(conf->validated, name))) {
            ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                          "%V has no [policy %V]; add it, or correct the name in %V:%ui",
                          &conf->file, &reference->policy, &reference->file, reference->line);
            return false;
        }
    }
    return true;
}

/* "$1" is a regular expression's capture, not a variable. */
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

/* If `text` contains variables, compiles it and adds `part` to the rule's flags. */
static bool compile_argument(ngx_conf_t *cf, ngx_str_t text, ratemap_worker_rule *rule,
                             unsigned part, struct argument *argument)
{
    if (ngx_http_script_variables_count(&text) == 0)
        return true;

    rule->flags |= part;
    if (is_lone_variable(text)) {
        ngx_int_t index =
            ngx_http_get_variable_index(cf, &(ngx_str_t){text.len - 1, text.data + 1});
        argument->variable_index = (ngx_uint_t)index;
        return index != NGX_ERROR;
    }

    argument->script = ngx_palloc(cf->pool, sizeof *argument->script);
    ngx_http_compile_complex_value_t job = {
        .cf = cf, .value = &text, .complex_value = argument->script};
    return argument->script && ngx_http_compile_complex_value(&job) == NGX_OK;
}

static bool strip_prefix(ngx_str_t *text, const char *prefix)
{
    size_t length = strlen(prefix);

    if (text->len < length || memcmp(text->data, prefix, length) != 0)
        return false;
    *text = (ngx_str_t){text->len - length, text->data + length};
    return true;
}

static char *parse_parameter(ngx_conf_t *cf, ngx_str_t parameter, ngx_str_t *key, ngx_str_t *cost)
{
    ngx_str_t text = parameter;
    ngx_str_t *value = strip_prefix(&text, "key=")    ? key
                       : strip_prefix(&text, "cost=") ? cost
                                                      : NULL;

    if (!value)
        return REJECT(cf, "unknown parameter \"%V\"; write key=... or cost=...", &parameter);
    if (value->len)
        return REJECT(cf, "\"%V\" repeats a parameter; give it once", &parameter);
    if (text.len == 0)
        return REJECT(cf, "\"%V\" has no value; add one, or remove the parameter", &parameter);
    *value = text;
    return NGX_CONF_OK;
}

/* "FILE:LINE", or NULL if memory runs out. */
static const char *current_line(ngx_conf_t *cf)
{
    const ngx_str_t *file = &cf->conf_file->file.name;
    u_char *text = ngx_pnalloc(cf->pool, file->len + NGX_INT_T_LEN + sizeof ":");

    if (text)
        ngx_sprintf(text, "%V:%ui%Z", file, cf->conf_file->line);
    return (const char *)text;
}

/* Finds $cookie_NAME, $http_cookie and $http_authorization, and a variable that is named after
 * them, as one from `map` may be. */
static bool mentions_credential(ngx_str_t key)
{
    const char *text = (const char *)key.data; /* nginx adds a NUL */

    return text && (strcasestr(text, "cookie") || strcasestr(text, "authorization"));
}

static char *parse_rule(ngx_conf_t *cf, ratemap_worker_rule *rule)
{
    const ngx_str_t *words = cf->args->elts;
    ngx_str_t policy = words[1], key = {0}, cost = {0};

    if (policy.len == 0 || ngx_strchr(policy.data, '='))
        return REJECT(cf,
                      "\"%V\" is not a policy name; write \"ratemap POLICY [key=...] [cost=...];\"",
                      &policy);
    for (ngx_uint_t i = 2; i < cf->args->nelts; i++) {
        if (parse_parameter(cf, words[i], &key, &cost) != NGX_CONF_OK)
            return conf_error();
    }

    struct arguments *arguments = ngx_pcalloc(cf->pool, sizeof *arguments);
    *rule = (ratemap_worker_rule){text_of(policy), text_of(key), .cost = 1, .data = arguments};
    rule->origin = current_line(cf);
    if (!arguments || !rule->origin ||
        !compile_argument(cf, policy, rule, RATEMAP_RULE_POLICY, &arguments->policy) ||
        !compile_argument(cf, key, rule, RATEMAP_RULE_KEY, &arguments->key) ||
        !compile_argument(cf, cost, rule, RATEMAP_RULE_COST, &arguments->cost) ||
        !add_reference(cf, rule->flags & RATEMAP_RULE_POLICY ? (ngx_str_t){0} : policy))
        return conf_error();

    if ((rule->flags & RATEMAP_RULE_KEY) && mentions_credential(key))
        rule->flags |= RATEMAP_RULE_CREDENTIAL;
    if (!(rule->flags & RATEMAP_RULE_COST) && cost.len > 0 &&
        (cost.len > COST_LENGTH_MAX || !ratemap_parse_cost(text_of(cost), &rule->cost)))
        return REJECT(cf, "cost \"%V\" is not a non-negative number", &cost);
    if (!(rule->flags & RATEMAP_RULE_KEY) && key.len >= RATEMAP_KEY_MAX)
        return REJECT(cf, "the key is too long; keep it under %d bytes", RATEMAP_KEY_MAX);
    return NGX_CONF_OK;
}

static bool is_word(ngx_str_t text, const char *word)
{
    return text.len == strlen(word) && memcmp(text.data, word, text.len) == 0;
}

/* `set` and `map` can give a $http_ variable another value than the header's. */
static bool is_assigned(ngx_conf_t *cf, ngx_str_t name)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    const ngx_array_t *variables = &core->variables_keys->keys;

    for (ngx_uint_t i = 0; i < variables->nelts; i++) {
        const ngx_http_variable_t *variable = ((ngx_hash_key_t *)variables->elts)[i].value;

        if (variable->name.len == name.len && memcmp(variable->name.data, name.data, name.len) == 0)
            return variable->flags & NGX_HTTP_VAR_CHANGEABLE;
    }
    return false;
}

/* Depending on nginx's version, $http_NAME is a repeated header's first line or all of them, and
 * either would let a client vary its key. So the library reads such a key itself. The exceptions
 * are two lists that every version joins. This runs once all variables have been declared. */
void directives_find_header_keys(ngx_conf_t *cf, const struct location_conf *conf)
{
    for (ngx_uint_t i = 0; i < conf->rules.nelts; i++) {
        ratemap_worker_rule *rule = (ratemap_worker_rule *)conf->rules.elts + i;
        ngx_str_t text = {rule->key.length, (u_char *)rule->key.start};

        if (!is_lone_variable(text))
            continue;
        ngx_strlow(text.data, text.data, text.len);

        ngx_str_t variable = {text.len - 1, text.data + 1};
        if (strip_prefix(&text, "$http_") && text.len > 0 && text.len <= RATEMAP_NAME_MAX &&
            !is_word(text, "cookie") && !is_word(text, "x_forwarded_for") &&
            !is_assigned(cf, variable)) {
            rule->key = text_of(text);
            rule->flags ^= RATEMAP_RULE_KEY | RATEMAP_RULE_HEADER_KEY;
        }
    }
}

static char *parse_ratemap_directive(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
    struct location_conf *conf = location;
    const ngx_str_t *first = (ngx_str_t *)cf->args->elts + 1;
    enum mode mode = is_word(*first, "off")      ? MODE_OFF
                     : is_word(*first, "routes") ? MODE_ROUTES
                                                 : MODE_RULES;
    (void)command;
    if (conf->mode != MODE_INHERITED && (mode != MODE_RULES || conf->mode != MODE_RULES))
        return REJECT(cf,
                      "\"ratemap off\" or \"ratemap routes\" must be a block's only \"ratemap\"");
    if (mode != MODE_RULES && cf->args->nelts > 2)
        return REJECT(cf, "\"ratemap %V\" takes no parameters", first);

    conf->mode = mode;
    if (mode != MODE_RULES)
        return mode == MODE_OFF || add_reference(cf, (ngx_str_t){0}) ? NGX_CONF_OK : conf_error();

    if (conf->rules.nelts == RATEMAP_REQUESTS_MAX)
        return REJECT(cf, "a block may have at most %d \"ratemap\" directives",
                      RATEMAP_REQUESTS_MAX);
    if (!conf->rules.elts &&
        ngx_array_init(&conf->rules, cf->pool, 1, sizeof(ratemap_worker_rule)) != NGX_OK)
        return conf_error();

    ratemap_worker_rule *rule = ngx_array_push(&conf->rules);
    return rule ? parse_rule(cf, rule) : conf_error();
}

static ngx_conf_num_bounds_t denial_statuses = {ngx_conf_check_num_bounds, 400, 599};

static ngx_conf_enum_t error_choices[] = {
    {ngx_string("allow"), 0},
    {ngx_string("deny"), RATEMAP_BEGIN_FAIL_CLOSED},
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

ngx_command_t directives[] = {
    {ngx_string("ratemap_config"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1, parse_config_directive,
     NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
    {ngx_string("ratemap"), ANY_BLOCK | NGX_CONF_1MORE, parse_ratemap_directive,
     NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
    {ngx_string("ratemap_status"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_num_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, denial_status), &denial_statuses},
    {ngx_string("ratemap_on_error"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, on_error), error_choices},
    {ngx_string("ratemap_log_level"), ANY_BLOCK | NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
     NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, log_level), log_levels},
    ngx_null_command,
};
