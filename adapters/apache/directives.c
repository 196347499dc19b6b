/* Parses the module's directives. As usual in Apache, a parser returns an error message or NULL. */
#include "module.h"

#define USAGE "POLICY [key=EXPR] [cost=EXPR] [after=auth], or routes, or off"

struct settings settings;

struct options {
    const char *key, *cost, *after;
};

static bool is_literal(const char *expression)
{
    return !strpbrk(expression, "%$\\");
}

/* Unless `text` is literal or NULL, compiles it and adds `part` to the rule's flags. */
static const char *parse_expression(cmd_parms *cmd, const char *what, const char *text,
                                    ratemap_worker_rule *rule, unsigned part,
                                    ap_expr_info_t **expression)
{
    /* A header that selects a key does not affect the content, so it must not be added to Vary. */
    unsigned flags = AP_EXPR_FLAG_STRING_RESULT | AP_EXPR_FLAG_DONT_VARY;
    const char *error = NULL;

    if (text && !*text)
        return apr_psprintf(cmd->pool, "Ratemap has an empty %s; write " USAGE, what);
    if (!text || is_literal(text))
        return NULL;
    rule->flags |= part;
    *expression = ap_expr_parse_cmd(cmd, text, flags, &error, NULL);
    return error ? apr_psprintf(cmd->pool, "Ratemap cannot parse the %s \"%s\": %s", what, text,
                                error)
                 : NULL;
}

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
            return apr_psprintf(cmd->pool, "Ratemap has no option \"%s\"; write " USAGE, words[i]);
        if (*option)
            return apr_psprintf(cmd->pool, "Ratemap \"%s\" repeats an option; give each once",
                                words[i]);
        *option = strchr(words[i], '=') + 1;
    }
    if (options->after && strcasecmp(options->after, "auth") != 0)
        return "Ratemap after= has an invalid value; write after=auth";
    if (options->key && is_literal(options->key) && strlen(options->key) >= RATEMAP_KEY_MAX)
        return apr_psprintf(cmd->pool, "Ratemap key is too long; keep it under %d bytes",
                            RATEMAP_KEY_MAX);
    return NULL;
}

/* The library reads a key that is just %{HTTP:NAME}, so that repeating the header or spelling its
 * value differently gives no new key. */
static bool parse_header_key(cmd_parms *cmd, const char *key, ratemap_worker_rule *rule)
{
    const char *pattern = "^%\\{(?:http|req|req_novary):([-\\w]+)\\}$";
    ap_regex_t *regex = ap_pregcomp(cmd->temp_pool, pattern, AP_REG_ICASE);
    ap_regmatch_t found[2];

    if (!key || !regex || ap_regexec(regex, key, 2, found, 0) != 0)
        return false;

    size_t length = (size_t)(found[1].rm_eo - found[1].rm_so);
    if (length > RATEMAP_NAME_MAX)
        return false;

    char *name = apr_pstrmemdup(cmd->pool, key + found[1].rm_so, length);
    ap_str_tolower(name);
    rule->key = (ratemap_text){name, length};
    rule->flags |= RATEMAP_RULE_HEADER_KEY;
    return true;
}

/* Finds %{HTTP_COOKIE}, %{HTTP:Authorization}, and a variable that is named after either. */
static bool mentions_credential(const char *key)
{
    return key && !is_literal(key) &&
           (ap_strcasestr(key, "cookie") || ap_strcasestr(key, "authorization"));
}

static const char *parse_rule(cmd_parms *cmd, const char *policy, const struct options *options,
                              ratemap_worker_rule *rule)
{
    struct expressions *compiled = rule->data = apr_pcalloc(cmd->pool, sizeof *compiled);
    const char *key = options->key, *cost = options->cost;

    rule->policy = (ratemap_text){apr_pstrdup(cmd->pool, policy), strlen(policy)};
    rule->key = (ratemap_text){apr_pstrdup(cmd->pool, key), key ? strlen(key) : 0};
    rule->cost = 1;
    rule->flags = mentions_credential(key) ? RATEMAP_RULE_CREDENTIAL : 0;

    const char *error =
        parse_expression(cmd, "policy", policy, rule, RATEMAP_RULE_POLICY, &compiled->policy);
    if (!error && !parse_header_key(cmd, key, rule))
        error = parse_expression(cmd, "key", key, rule, RATEMAP_RULE_KEY, &compiled->key);
    if (error || !cost)
        return error;
    if (!is_literal(cost))
        return parse_expression(cmd, "cost", cost, rule, RATEMAP_RULE_COST, &compiled->cost);
    if (!ratemap_parse_cost((ratemap_text){cost, strlen(cost)}, &rule->cost))
        return apr_psprintf(cmd->pool, "Ratemap cost \"%s\" is not a non-negative number", cost);
    return NULL;
}

static bool mentions_user(const char *expression)
{
    return expression && ap_strcasestr(expression, "%{REMOTE_USER}");
}

static const char *add_rule(cmd_parms *cmd, struct section *section, const char *origin, int count,
                            char *const words[])
{
    struct options options = {0};
    const char *error = parse_options(cmd, count - 1, words + 1, &options);
    if (error)
        return error;

    bool needs_auth = options.after || mentions_user(words[0]) || mentions_user(options.key) ||
                      mentions_user(options.cost);
    struct rule_set *set = &section->steps[needs_auth ? AFTER_AUTH : BEFORE_AUTH];
    if (set->count == RULES_MAX)
        return apr_psprintf(cmd->pool, "Ratemap allows at most %d policies here", RULES_MAX);

    ratemap_worker_rule *rule = &set->rules[set->count++];
    rule->origin = origin;
    APR_ARRAY_PUSH(settings.rules, ratemap_worker_rule *) = rule;
    return parse_rule(cmd, words[0], &options, rule);
}

static const char *find_conflict(const struct section *section)
{
    const struct rule_set *early = &section->steps[BEFORE_AUTH],
                          *late = &section->steps[AFTER_AUTH];

    if (section->is_off && (early->uses_routes || early->count || late->count))
        return "Ratemap off conflicts with another Ratemap in this section; remove one";
    if (early->uses_routes && early->count)
        return "Ratemap routes cannot share a section with Ratemap POLICY, unless that has "
               "after=auth; add the policy to the routes instead";
    return NULL;
}

static const char *set_ratemap(cmd_parms *cmd, void *config, int count, char *const words[])
{
    struct section *section = config;
    const char *origin =
        apr_psprintf(cmd->pool, "%s:%d", cmd->directive->filename, cmd->directive->line_num);
    const char *error = NULL;

    if (count == 0)
        return "Ratemap takes " USAGE;
    if (!section->steps)
        section->steps = apr_pcalloc(cmd->pool, STEPS * sizeof *section->steps);

    bool is_off = strcasecmp(words[0], "off") == 0;
    bool uses_routes = strcasecmp(words[0], "routes") == 0;
    if (!is_off && !uses_routes)
        error = add_rule(cmd, section, origin, count, words);
    else if (count > 1)
        error = apr_psprintf(cmd->pool, "Ratemap %s takes no options", words[0]);

    section->is_off |= is_off;
    section->steps[BEFORE_AUTH].uses_routes |= uses_routes;
    if (!is_off && !settings.first_use)
        settings.first_use = origin;
    return error ? error : find_conflict(section);
}

static const char *set_policy_file(cmd_parms *cmd, void *config, const char *file)
{
    const char *error = ap_check_cmd_context(cmd, GLOBAL_ONLY);

    (void)config;
    if (error)
        return error;
    if (settings.policy_file)
        return "RatemapConfig is given twice; a server has one policy file";
    settings.policy_file = ap_server_root_relative(cmd->pool, file);
    return settings.policy_file ? NULL : "RatemapConfig needs the path of a policy file";
}

/* Apache sends 500 instead of a status that it does not know. */
static bool is_known_status(int status)
{
    return status == HTTP_INTERNAL_SERVER_ERROR ||
           ap_index_of_response(status) != ap_index_of_response(HTTP_INTERNAL_SERVER_ERROR);
}

static const char *set_status(cmd_parms *cmd, void *config, const char *text)
{
    struct section *section = config;
    char *end;
    long status = strtol(text, &end, 10);

    if (*end || !ap_is_HTTP_ERROR(status) || !is_known_status((int)status))
        return apr_psprintf(cmd->pool,
                            "RatemapStatus \"%s\" is not an error status that Apache knows; write "
                            "one such as 429 or 503",
                            text);
    section->denial_status = (int)status;
    return NULL;
}

static const char *set_on_error(cmd_parms *cmd, void *config, const char *text)
{
    struct section *section = config;

    if (strcasecmp(text, "allow") == 0)
        section->on_error = ON_ERROR_ALLOW;
    else if (strcasecmp(text, "deny") == 0)
        section->on_error = ON_ERROR_DENY;
    else
        return apr_psprintf(cmd->pool, "RatemapOnError \"%s\" is invalid; write allow or deny",
                            text);
    return NULL;
}

/* This excludes .htaccess, whose author could otherwise spend any key's quota in any policy. */
#define ANY_SECTION (RSRC_CONF | ACCESS_CONF)

const command_rec directives[] = {
    AP_INIT_TAKE1("RatemapConfig", set_policy_file, NULL, RSRC_CONF, "the policy file"),
    AP_INIT_TAKE_ARGV("Ratemap", set_ratemap, NULL, ANY_SECTION, USAGE),
    AP_INIT_TAKE1("RatemapStatus", set_status, NULL, ANY_SECTION, "the status of a denial"),
    AP_INIT_TAKE1("RatemapOnError", set_on_error, NULL, ANY_SECTION,
                  "allow to fail open, or deny to fail closed"),
    {0},
};
