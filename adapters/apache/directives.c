#include "directives.h"

#include "../../tools/common/cost.h"

#define USAGE "POLICY [key=EXPR] [cost=EXPR] [after=auth], or routes, or off"

struct settings settings;

/* The module is never unloaded, so its statics outlive the configuration that they point into. */
int directives_begin(apr_pool_t *config_pool, apr_pool_t *log_pool, apr_pool_t *scratch)
{
    (void)log_pool, (void)scratch;
    settings = (struct settings){.limits = apr_array_make(config_pool, 8, sizeof(struct limit *))};
    return OK;
}

void *scope_create(apr_pool_t *pool, char *path)
{
    (void)path;
    return apr_pcalloc(pool, sizeof(struct scope));
}

void *scope_merge(apr_pool_t *pool, void *outer, void *inner)
{
    struct scope *merged = apr_pmemdup(pool, outer, sizeof *merged);
    const struct scope *own = inner;

    if (own->rules) {
        merged->rules = own->rules;
        merged->is_off = own->is_off;
    }
    if (own->denial_status)
        merged->denial_status = own->denial_status;
    if (own->on_error)
        merged->on_error = own->on_error;
    return merged;
}

static const char *place_of(const cmd_parms *cmd)
{
    return apr_psprintf(cmd->pool, "%s:%d", cmd->directive->filename, cmd->directive->line_num);
}

static bool is_literal(const char *expression)
{
    return !strpbrk(expression, "%$\\");
}

/* A header that picks a key does not change what a cache may store, and so stays out of Vary. */
static const char *parse_expression(cmd_parms *cmd, const char *what, const char *text,
                                    ap_expr_info_t **expression)
{
    unsigned flags = AP_EXPR_FLAG_STRING_RESULT | AP_EXPR_FLAG_DONT_VARY;
    const char *fault = NULL;

    if (!text)
        return NULL;
    if (!*text)
        return apr_psprintf(cmd->pool, "Ratemap has an empty %s; write " USAGE, what);
    *expression = ap_expr_parse_cmd(cmd, text, flags, &fault, NULL);
    return fault ? apr_psprintf(cmd->pool, "Ratemap cannot parse the %s \"%s\": %s", what, text,
                                fault)
                 : NULL;
}

struct options {
    const char *key, *cost, *after;
};

static const char **option_for(struct options *options, const char *word)
{
    if (strncasecmp(word, "key=", strlen("key=")) == 0)
        return &options->key;
    if (strncasecmp(word, "cost=", strlen("cost=")) == 0)
        return &options->cost;
    return strncasecmp(word, "after=", strlen("after=")) == 0 ? &options->after : NULL;
}

static const char *parse_options(cmd_parms *cmd, int count, char *const words[],
                                 struct options *options)
{
    for (int i = 0; i < count; i++) {
        const char **option = option_for(options, words[i]);
        if (!option)
            return apr_psprintf(cmd->pool, "Ratemap does not know \"%s\"; write " USAGE, words[i]);
        if (*option)
            return apr_psprintf(cmd->pool, "Ratemap's \"%s\" repeats an option; give each once",
                                words[i]);
        *option = strchr(words[i], '=') + 1;
    }
    if (options->after && strcasecmp(options->after, "auth") != 0)
        return "Ratemap's after= can only be after=auth";
    if (options->key && is_literal(options->key) && strlen(options->key) >= RATEMAP_KEY_MAX)
        return apr_psprintf(cmd->pool, "Ratemap's key is too long; keep it under %d bytes",
                            RATEMAP_KEY_MAX);
    return NULL;
}

static const char *parse_limit(cmd_parms *cmd, const char *policy, const struct options *options,
                               struct limit *limit)
{
    const char *fault = parse_expression(cmd, "policy", policy, &limit->policy);

    limit->place = place_of(cmd);
    limit->literal_policy = is_literal(policy) ? apr_pstrdup(cmd->pool, policy) : NULL;
    limit->fixed_cost = 1;
    fault = fault ? fault : parse_expression(cmd, "key", options->key, &limit->key);
    if (fault || !options->cost)
        return fault;
    if (!is_literal(options->cost))
        return parse_expression(cmd, "cost", options->cost, &limit->cost);
    if (parse_cost(options->cost, &limit->fixed_cost))
        return NULL;
    return apr_psprintf(cmd->pool, "Ratemap's cost \"%s\" is not a number from 0 up, such as 0.5",
                        options->cost);
}

static bool names_user(const char *expression)
{
    return expression && ap_strcasestr(expression, "%{REMOTE_USER}");
}

static const char *add_limit(cmd_parms *cmd, struct rule *rules, int count, char *const words[])
{
    struct limit *limit = apr_pcalloc(cmd->pool, sizeof *limit);
    struct options options = {0};
    const char *fault = parse_options(cmd, count - 1, words + 1, &options);

    fault = fault ? fault : parse_limit(cmd, words[0], &options, limit);
    if (fault)
        return fault;

    bool is_late = options.after || names_user(words[0]) || names_user(options.key) ||
                   names_user(options.cost);
    struct rule *rule = &rules[is_late ? AFTER_AUTH : BEFORE_AUTH];
    if (rule->count == LIMITS_MAX)
        return apr_psprintf(cmd->pool, "Ratemap names too many policies here; keep to %d",
                            LIMITS_MAX);
    rule->limits[rule->count++] = limit;
    APR_ARRAY_PUSH(settings.limits, struct limit *) = limit;
    return NULL;
}

static const char *find_conflict(const struct scope *scope)
{
    const struct rule *early = &scope->rules[BEFORE_AUTH], *late = &scope->rules[AFTER_AUTH];

    if (scope->is_off && (early->is_by_routes || early->count || late->count))
        return "Ratemap off contradicts another Ratemap in this section; remove one";
    if (early->is_by_routes && early->count)
        return "Ratemap routes cannot share a section with Ratemap POLICY, unless that has "
               "after=auth; add the policy to the routes instead";
    return NULL;
}

static const char *set_ratemap(cmd_parms *cmd, void *config, int count, char *const words[])
{
    struct scope *scope = config;
    const char *fault = NULL;

    if (count == 0)
        return "Ratemap takes " USAGE;
    if (!scope->rules)
        scope->rules = apr_pcalloc(cmd->pool, STEPS * sizeof *scope->rules);

    bool is_off = strcasecmp(words[0], "off") == 0;
    bool is_by_routes = strcasecmp(words[0], "routes") == 0;
    if (!is_off && !is_by_routes)
        fault = add_limit(cmd, scope->rules, count, words);
    else if (count > 1)
        fault = apr_psprintf(cmd->pool, "Ratemap %s takes nothing more", words[0]);

    scope->is_off |= is_off;
    scope->rules[BEFORE_AUTH].is_by_routes |= is_by_routes;
    if (!is_off && !settings.first_use)
        settings.first_use = place_of(cmd);
    return fault ? fault : find_conflict(scope);
}

static const char *set_policy_file(cmd_parms *cmd, void *config, const char *file)
{
    const char *fault = ap_check_cmd_context(cmd, GLOBAL_ONLY);

    (void)config;
    if (fault)
        return fault;
    if (settings.policy_file)
        return "RatemapConfig is given twice; a server has one policy file";
    settings.policy_file = ap_server_root_relative(cmd->pool, file);
    return settings.policy_file ? NULL : "RatemapConfig needs the path of a policy file";
}

/* Apache sends 500 in place of a status that it does not know. */
static bool is_known_status(int status)
{
    return status == HTTP_INTERNAL_SERVER_ERROR ||
           ap_index_of_response(status) != ap_index_of_response(HTTP_INTERNAL_SERVER_ERROR);
}

static const char *set_status(cmd_parms *cmd, void *config, const char *text)
{
    struct scope *scope = config;
    char *end;
    long status = strtol(text, &end, 10);

    if (*end || !ap_is_HTTP_ERROR(status) || !is_known_status((int)status))
        return apr_psprintf(cmd->pool,
                            "RatemapStatus \"%s\" is not an error status that Apache knows; write "
                            "one such as 429 or 503",
                            text);
    scope->denial_status = (int)status;
    return NULL;
}

static const char *set_on_error(cmd_parms *cmd, void *config, const char *text)
{
    struct scope *scope = config;

    if (strcasecmp(text, "allow") == 0)
        scope->on_error = ON_ERROR_ALLOW;
    else if (strcasecmp(text, "deny") == 0)
        scope->on_error = ON_ERROR_DENY;
    else
        return apr_psprintf(cmd->pool, "RatemapOnError does not know \"%s\"; write allow or deny",
                            text);
    return NULL;
}

/* Not in .htaccess, whose author could spend any key's quota in any policy. */
#define ANY_SECTION (RSRC_CONF | ACCESS_CONF)

const command_rec directives[] = {
    AP_INIT_TAKE1("RatemapConfig", set_policy_file, NULL, RSRC_CONF, "the policy file"),
    AP_INIT_TAKE_ARGV("Ratemap", set_ratemap, NULL, ANY_SECTION, USAGE),
    AP_INIT_TAKE1("RatemapStatus", set_status, NULL, ANY_SECTION, "the status of a denial"),
    AP_INIT_TAKE1("RatemapOnError", set_on_error, NULL, ANY_SECTION,
                  "allow or deny, for when the limiter itself fails"),
    {0},
};
