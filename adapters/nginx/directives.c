#include "directives.h"

#include "../../tools/common/cost.h"

#define COST_LENGTH_MAX 63

static bool copy_text(char *to, size_t length_max, ngx_str_t text)
{
    if (text.len > length_max || memchr(text.data, '\0', text.len))
        return false;
    *ngx_cpymem(to, text.data, text.len) = '\0';
    return true;
}

ratemap_policy *policy_named(ratemap *map, ngx_str_t name)
{
    char text[RATEMAP_NAME_MAX + 1];

    return copy_text(text, RATEMAP_NAME_MAX, name) ? ratemap_find(map, text) : NULL;
}

bool cost_parse(ngx_str_t text, double *cost)
{
    char digits[COST_LENGTH_MAX + 1];

    *cost = 1;
    return text.len == 0 || (copy_text(digits, COST_LENGTH_MAX, text) && parse_cost(digits, cost));
}

static bool is_word(ngx_str_t text, const char *word)
{
    return text.len == strlen(word) && memcmp(text.data, word, text.len) == 0;
}

static bool take_prefix(ngx_str_t *text, const char *prefix)
{
    size_t length = strlen(prefix);

    if (text->len < length || memcmp(text->data, prefix, length) != 0)
        return false;
    *text = (ngx_str_t){text->len - length, text->data + length};
    return true;
}

static bool note_mention(ngx_conf_t *cf, ngx_str_t policy)
{
    struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_ratemap_module);
    struct mention *mention = ngx_array_push(&conf->mentions);

    if (mention)
        *mention = (struct mention){policy, cf->conf_file->file.name, cf->conf_file->line};
    return mention;
}

bool mentions_are_known(ngx_conf_t *cf, const struct main_conf *conf)
{
    for (ngx_uint_t i = 0; i < conf->mentions.nelts; i++) {
        const struct mention *mention = (struct mention *)conf->mentions.elts + i;

        if (!conf->validated) {
            ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                          "\"ratemap\" needs \"ratemap_config FILE;\" in the http block in %V:%ui",
                          &mention->file, mention->line);
            return false;
        }
        if (mention->policy.len && !policy_named(conf->validated, mention->policy)) {
            ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                          "%V has no [policy %V]; add it, or correct the name in %V:%ui",
                          &conf->file, &mention->policy, &mention->file, mention->line);
            return false;
        }
    }
    return true;
}

static char *read_parameter(ngx_conf_t *cf, ngx_str_t parameter, struct rule *rule)
{
    ngx_str_t text = parameter;
    struct value *value = take_prefix(&text, "key=")    ? &rule->key
                          : take_prefix(&text, "cost=") ? &rule->cost
                                                        : NULL;
    if (!value)
        return REFUSE(cf, "unknown parameter \"%V\"; write key=... or cost=...", &parameter);
    if (value->text.len)
        return REFUSE(cf, "\"%V\" repeats a parameter; give it once", &parameter);
    if (text.len == 0)
        return REFUSE(cf, "\"%V\" has no value; give one, or leave it out", &parameter);
    return value_compile(cf, text, value) ? NGX_CONF_OK : conf_error();
}

static char *read_rule(ngx_conf_t *cf, struct rule *rule)
{
    const ngx_str_t *words = cf->args->elts;

    *rule = (struct rule){0};
    if (words[1].len == 0 || ngx_strchr(words[1].data, '='))
        return REFUSE(cf, "\"%V\" is no policy; write \"ratemap POLICY [key=...] [cost=...];\"",
                      &words[1]);
    if (!value_compile(cf, words[1], &rule->policy) ||
        !note_mention(cf, rule->policy.kind == VALUE_LITERAL ? words[1] : (ngx_str_t){0}))
        return conf_error();

    for (ngx_uint_t i = 2; i < cf->args->nelts; i++) {
        if (read_parameter(cf, words[i], rule) != NGX_CONF_OK)
            return conf_error();
    }
    if (rule->cost.kind == VALUE_LITERAL && !cost_parse(rule->cost.text, &rule->literal_cost))
        return REFUSE(cf, "cost \"%V\" is not a number from 0 up", &rule->cost.text);
    if (rule->key.kind == VALUE_LITERAL && rule->key.text.len >= RATEMAP_KEY_MAX)
        return REFUSE(cf, "the key is too long; keep it under %d bytes", RATEMAP_KEY_MAX);
    return NGX_CONF_OK;
}

char *rule_read(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
    struct location_conf *conf = location;
    const ngx_str_t *first = (ngx_str_t *)cf->args->elts + 1;
    enum mode mode = is_word(*first, "off")      ? MODE_OFF
                     : is_word(*first, "routes") ? MODE_ROUTES
                                                 : MODE_RULES;
    (void)command;
    if (conf->mode != MODE_INHERITED && (mode != MODE_RULES || conf->mode != MODE_RULES))
        return REFUSE(cf,
                      "\"ratemap off\" or \"ratemap routes\" must be a block's only \"ratemap\"");
    if (mode != MODE_RULES && cf->args->nelts > 2)
        return REFUSE(cf, "\"ratemap %V\" takes no parameters", first);

    conf->mode = mode;
    if (mode != MODE_RULES)
        return mode == MODE_OFF || note_mention(cf, (ngx_str_t){0}) ? NGX_CONF_OK : conf_error();

    if (conf->rules.nelts == RATEMAP_REQUESTS_MAX)
        return REFUSE(cf, "a block may have at most %d \"ratemap\" directives",
                      RATEMAP_REQUESTS_MAX);
    if (!conf->rules.elts &&
        ngx_array_init(&conf->rules, cf->pool, 1, sizeof(struct rule)) != NGX_OK)
        return conf_error();

    struct rule *rule = ngx_array_push(&conf->rules);
    return rule ? read_rule(cf, rule) : conf_error();
}
