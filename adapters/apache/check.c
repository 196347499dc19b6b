#include "terms.h"

#include "../../tools/common/cost.h"

static ratemap_text text_of(const char *string)
{
    return (ratemap_text){string, string ? strlen(string) : 0};
}

static bool next_header(void *table, const char *name, size_t *cursor, ratemap_text *value)
{
    const apr_array_header_t *lines = apr_table_elts(table);

    while (*cursor < (size_t)lines->nelts) {
        const apr_table_entry_t *line = &APR_ARRAY_IDX(lines, (*cursor)++, apr_table_entry_t);
        if (line->key && ap_cstr_casecmp(line->key, name) == 0) {
            *value = text_of(line->val);
            return true;
        }
    }
    return false;
}

/* useragent_addr is the connection's peer, unless mod_remoteip has named another. */
static ratemap_http_request client_of(const request_rec *r)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .peer = (const struct sockaddr *)&r->useragent_addr->sa,
        .next_header = next_header,
        .context = r->headers_in,
    };
}

/* Routes match what the client sent. An ErrorDocument changes even the first request's method. */
int terms_from_routes(request_rec *r, ratemap *map, ratemap_match *match)
{
    ratemap_http_request http = client_of(r);
    const char *line = r->the_request ? r->the_request : ""; /* it could not be read */

    http.method = (ratemap_text){line, strcspn(line, " \t")};
    line += http.method.length;
    line += strspn(line, " \t");
    http.target = (ratemap_text){line, strcspn(line, " \t")};
    return ratemap_route_match(map, &http, match);
}

static bool is_first_complaint(struct limit *limit)
{
    return !atomic_load(&limit->has_complained) && !atomic_exchange(&limit->has_complained, true);
}

/* NULL on failure, and "" for no expression. */
static const char *evaluate(request_rec *r, struct limit *limit, const ap_expr_info_t *expression)
{
    const char *fault = NULL;
    const char *value = expression ? ap_expr_str_exec(r, expression, &fault) : NULL;

    if (!fault)
        return value ? value : "";
    if (is_first_complaint(limit))
        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, "%s: %s", limit->place, fault);
    return NULL;
}

static int add_request(request_rec *r, ratemap *map, struct limit *limit, ratemap_match *match)
{
    const char *name = evaluate(r, limit, limit->policy);
    if (!name || !*name)
        return name ? RATEMAP_OK : TERMS_ERR_LOGGED;

    ratemap_request request = {.policy = ratemap_find(map, name), .cost = limit->fixed_cost};
    if (!request.policy) {
        if (is_first_complaint(limit))
            ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r,
                          "%s: the region has no policy \"%.*s\"; add it to %s and apply that",
                          limit->place, RATEMAP_NAME_MAX + 1, name, settings.policy_file);
        return TERMS_ERR_LOGGED;
    }

    const char *value = evaluate(r, limit, limit->key), *cost = evaluate(r, limit, limit->cost);
    if (!value || !cost)
        return TERMS_ERR_LOGGED;
    if (cost[0] && !parse_cost(cost, &request.cost))
        return RATEMAP_ERR_COST;

    ratemap_http_request http = client_of(r);
    char *key = match->keys + match->count * RATEMAP_KEY_MAX;
    int length = ratemap_http_key(map, &http, text_of(value), key);
    if (length < 0)
        return length;

    request.key = key;
    request.key_len = (size_t)length;
    match->requests[match->count++] = request;
    return RATEMAP_OK;
}

int terms_from_limits(request_rec *r, ratemap *map, const struct rule *rule, bool is_strict,
                      ratemap_match *match)
{
    bool lacks_one = false;

    match->route = NULL;
    match->count = 0;
    for (size_t i = 0; i < rule->count; i++) {
        int status = add_request(r, map, rule->limits[i], match);
        if (status == TERMS_ERR_LOGGED)
            lacks_one = true;
        else if (status < 0)
            return status;
    }
    return lacks_one && (is_strict || match->count == 0) ? TERMS_ERR_LOGGED : RATEMAP_OK;
}
