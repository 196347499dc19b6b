#include "request.h"

#include "directives.h"
#include "verdict.h"

#define SHOWN_NAME_MAX ((size_t)RATEMAP_NAME_MAX + 1)

/* The cursor counts the lines that have been passed. */
static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const ngx_http_request_t *r = context;
    size_t length = strlen(name), first = 0;

    for (const ngx_list_part_t *part = &r->headers_in.headers.part; part; part = part->next) {
        while (*cursor < first + part->nelts) {
            const ngx_table_elt_t *line = (ngx_table_elt_t *)part->elts + ((*cursor)++ - first);

            if (line->key.len == length &&
                ngx_strncasecmp(line->key.data, (u_char *)name, length) == 0) {
                *value = text_of(line->value);
                return true;
            }
        }
        first += part->nelts;
    }
    return false;
}

static ratemap_http_request describe(ngx_http_request_t *r)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .method = text_of(r->method_name),
        .target = text_of(r->unparsed_uri),
        .peer = r->connection->sockaddr,
        .next_header = next_header,
        .context = r,
        .flags = RATEMAP_NOWAIT,
    };
}

static NEVER_INLINE ngx_int_t check_routes(ngx_http_request_t *r)
{
    static ratemap_match match;

    if (verdict_note_routes_tried(r))
        return NGX_DECLINED;
    if (!limiter.map)
        return verdict_on_failure(r);

    ratemap_http_request request = describe(r);
    int status = ratemap_route_match(limiter.map, &request, &match);
    if (status < 0)
        return verdict_on_error(r, status);
    if (!match.route)
        return NGX_DECLINED;

    struct verdict *verdict = verdict_begin(r, match.requests, match.count);
    if (!verdict)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    verdict->route = match.route;
    status = ratemap_route_check(&match, &verdict->decision, verdict->each);
    if (status != RATEMAP_OK || match.count > 0)
        return verdict_settle(r, verdict, status);
    verdict->outcome = OUTCOME_EXEMPT;
    return NGX_DECLINED;
}

/* A client may have chosen the name. */
static void complain_of_policy(ngx_http_request_t *r, struct rule *rule, ngx_str_t name)
{
    u_char shown[SHOWN_NAME_MAX];
    size_t length = ngx_min(name.len, sizeof shown);

    if (rule->has_complained)
        return;
    rule->has_complained = true;
    for (size_t i = 0; i < length; i++)
        shown[i] = name.data[i] >= ' ' && name.data[i] <= '~' ? name.data[i] : '?';
    ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                  "ratemap: the region has no policy \"%*s\"; add it to the file, and apply that",
                  length, shown);
}

static ratemap_policy *find_policy(ngx_http_request_t *r, struct rule *rule, ngx_str_t name)
{
    if (rule->era == limiter.era)
        return rule->handle;

    ratemap_policy *policy = policy_named(limiter.map, name);
    if (!policy) {
        complain_of_policy(r, rule, name);
    } else if (rule->policy.kind == VALUE_LITERAL) {
        rule->handle = policy;
        rule->era = limiter.era;
    }
    return policy;
}

/* What a location's rules come to, for one request. A worker gathers one at a time. */
static struct {
    size_t count;
    bool lacks_policy;
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    char keys[RATEMAP_REQUESTS_MAX * RATEMAP_KEY_MAX]; /* touched only as far as it is used */
} gathered;

/* Returns NGX_OK, or else as check_request does. A missing policy takes no other with it. */
static ngx_int_t gather(ngx_http_request_t *r, const ngx_array_t *rules)
{
    ratemap_http_request request = describe(r);
    char *key = gathered.keys;

    gathered.count = 0;
    gathered.lacks_policy = false;
    for (struct rule *rule = rules->elts, *end = rule + rules->nelts; rule < end; rule++) {
        ngx_str_t name, value;
        double cost = rule->literal_cost;

        if (!value_get(r, &rule->policy, &name))
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        if (name.len == 0)
            continue;

        ratemap_policy *policy = limiter.map ? find_policy(r, rule, name) : NULL;
        gathered.lacks_policy |= !policy;
        if (!policy)
            continue;

        if (rule->cost.kind != VALUE_LITERAL) {
            if (!value_get(r, &rule->cost, &value))
                return NGX_HTTP_INTERNAL_SERVER_ERROR;
            if (!cost_parse(value, &cost))
                return verdict_on_bad_request(r, "the cost is not a number from 0 up");
        }

        if (!value_get(r, &rule->key, &value))
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        int length = ratemap_http_key(limiter.map, &request, text_of(value), key);
        if (length < 0)
            return verdict_on_error(r, length);

        gathered.requests[gathered.count++] =
            (ratemap_request){policy, key, (size_t)length, cost, .flags = RATEMAP_NOWAIT};
        key += length;
    }
    return NGX_OK;
}

static void forget_handles(const ngx_array_t *rules)
{
    for (ngx_uint_t i = 0; i < rules->nelts; i++)
        ((struct rule *)rules->elts)[i].era = 0;
}

static NEVER_INLINE ngx_int_t check_rules(ngx_http_request_t *r, const struct location_conf *conf)
{
    for (bool may_retry = true;; may_retry = false) {
        ngx_int_t answer = gather(r, &conf->rules);
        if (answer != NGX_OK)
            return answer;
        if (gathered.lacks_policy && (gathered.count == 0 || conf->on_error == ON_ERROR_DENY))
            return verdict_on_failure(r);
        if (gathered.count == 0)
            return NGX_DECLINED;

        struct verdict *verdict = verdict_begin(r, gathered.requests, gathered.count);
        if (!verdict)
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        int status =
            ratemap_check_all(gathered.requests, gathered.count, &verdict->decision, verdict->each);
        if (status != RATEMAP_ERR_REMOVED || !may_retry)
            return verdict_settle(r, verdict, status);
        forget_handles(&conf->rules);
    }
}

/* One directive, whose policy is at hand and whose cost is literal: what most locations have. */
static bool is_plain(const struct location_conf *conf)
{
    const struct rule *rule = conf->rules.elts;

    return conf->rules.nelts == 1 && rule->era == limiter.era && rule->cost.kind == VALUE_LITERAL;
}

static ngx_int_t check_plain(ngx_http_request_t *r, const struct location_conf *conf)
{
    const struct rule *rule = conf->rules.elts;
    ngx_str_t value;

    if (!value_get(r, &rule->key, &value))
        return NGX_HTTP_INTERNAL_SERVER_ERROR;

    ratemap_http_request request = describe(r);
    int length = ratemap_http_key(limiter.map, &request, text_of(value), gathered.keys);
    if (length < 0)
        return verdict_on_error(r, length);

    ratemap_request one = {rule->handle, gathered.keys, (size_t)length, rule->literal_cost,
                           .flags = RATEMAP_NOWAIT};
    struct verdict *verdict = verdict_begin(r, &one, 1);
    if (!verdict)
        return NGX_HTTP_INTERNAL_SERVER_ERROR;

    int status = ratemap_check_all(&one, 1, &verdict->decision, NULL);
    return status == RATEMAP_ERR_REMOVED ? check_rules(r, conf)
                                         : verdict_settle_one(r, verdict, status);
}

ngx_int_t check_request(ngx_http_request_t *r)
{
    const struct location_conf *conf = location_of(r);

    if (conf->mode <= MODE_OFF || r != r->main || verdict_of(r))
        return NGX_DECLINED;
    limiter_keep_ready();
    if (is_plain(conf))
        return check_plain(r, conf);
    return conf->mode == MODE_RULES ? check_rules(r, conf) : check_routes(r);
}

/* A phase's handlers run from last to first, and ours must follow realip's. */
ngx_int_t check_install(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_array_t *phase = &core->phases[NGX_HTTP_PREACCESS_PHASE].handlers;

    if (!ngx_array_push(phase))
        return NGX_ERROR;

    ngx_http_handler_pt *handlers = phase->elts;
    memmove(handlers + 1, handlers, (phase->nelts - 1) * sizeof *handlers);
    handlers[0] = check_request;
    return NGX_OK;
}
