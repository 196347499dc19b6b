/* The server's paths: /check, /auth (forward authentication), /metrics and /healthz. */
#include <stdlib.h>
#include <string.h>

#include "cluster_status.h"
#include "metrics/prometheus.h"
#include "number.h"
#include "policy_list.h"
#include "serve/query.h"
#include "serve/server.h"

#define CHECK_PREFIX "/check/"

static void reply_to_check(struct server *server, struct evhttp_request *request,
                           const ratemap_worker_check *check)
{
    if (check->status < 0) {
        int status = check->status == RATEMAP_ERR_REMOVED ? HTTP_NOTFOUND : check->http_status;
        reply_error(server, request, status, ratemap_strerror(check->status));
        return;
    }

    const ratemap_request *first = check->requests;
    reply_check(server, request, check->http_status ? check->http_status : HTTP_OK, check,
                json_for_decision(&check->decision, first->key, first->key_len));
}

static void check_policies(struct server *server, struct evhttp_request *request,
                           const struct policy_list *policies, struct parameter key, double cost)
{
    static const struct handler handler = {reply_to_check, .logs_failures = false};
    ratemap_worker_rule rules[RATEMAP_REQUESTS_MAX];
    ratemap_http_request http = request_describe(request);
    ratemap_worker_request terms = {sizeof terms, &http, rules, policies->count,
                                    .flags = RATEMAP_BEGIN_FAIL_CLOSED | RATEMAP_BEGIN_NO_PREPARE};

    for (size_t i = 0; i < policies->count; i++) {
        const char *name = ratemap_policy_name(policies->requests[i].policy);
        rules[i] = (ratemap_worker_rule){{name, strlen(name)},
                                         {key.value, key.length},
                                         cost,
                                         .flags = key.value ? RATEMAP_RULE_RAW_KEY : 0};
    }
    request_check(server, request, &terms, &handler);
}

static void handle_check(struct server *server, struct evhttp_request *request,
                         const char *encoded_names)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter names, key = {0}, cost_text = {0};
    struct policy_list policies;
    double cost = 1;

    names.value = evhttp_uridecode(encoded_names, 0, &names.length);
    if (!names.value || strlen(names.value) != names.length ||
        !policy_list_find(&policies, server->map, names.value))
        reply_error(server, request, HTTP_NOTFOUND, "there is no such policy");
    else if (!query_get(query, "key", &key) || !query_get(query, "cost", &cost_text))
        reply_error(server, request, HTTP_BADREQUEST, "key and cost may each be given only once");
    else if (cost_text.value &&
             !ratemap_parse_cost((ratemap_text){cost_text.value, cost_text.length}, &cost))
        reply_error(server, request, HTTP_BADREQUEST, "the cost " COST_RULE);
    else
        check_policies(server, request, &policies, key, cost);

    free(cost_text.value);
    free(key.value);
    free(names.value);
}

/* A proxy sets one of the two headers, and forwards whatever its client sent as the other. All
 * their lines must therefore agree. */
static bool find_header(const ratemap_http_request *request, const char *name,
                        const char *other_name, ratemap_text *found)
{
    const char *names[] = {name, other_name};
    ratemap_text value;

    *found = (ratemap_text){NULL, 0};
    for (size_t i = 0; i < 2; i++) {
        for (size_t cursor = 0; request->next_header(request->context, names[i], &cursor, &value);
             *found = value) {
            if (found->start && strcmp(found->start, value.start) != 0)
                return false;
        }
    }
    return found->length > 0;
}

/* Any other value is ignored, because some proxies forward their client's query. */
static bool has_option(struct evhttp_request *request, const char *name, const char *value)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter found = {0};
    bool has = query_get(query, name, &found) && found.value && strcmp(found.value, value) == 0;

    free(found.value);
    return has;
}

/* nginx treats any refusal but 401 and 403 as a server error, so a header has the real status. */
static int refusal_status(struct evhttp_request *request, int status)
{
    char text[16];

    if (status == 0)
        return HTTP_OK;
    snprintf(text, sizeof text, "%d", status);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Ratemap-Status", text);
    return has_option(request, "refuse_with", "403") ? 403 : status;
}

/* The body may reach the client, so it omits the key, which could be an HttpOnly cookie. */
static void reply_to_auth(struct server *server, struct evhttp_request *request,
                          const ratemap_worker_check *check)
{
    const ratemap_decision *decision = check ? &check->decision : &(ratemap_decision){.allowed = 1};
    int status = refusal_status(request, check ? check->http_status : 0);

    if (check && check->status < 0) {
        const char *bad_key = "a part of the key is too long, or is given twice";
        reply_error(server, request, status,
                    check->status == RATEMAP_ERR_KEY ? bad_key : ratemap_strerror(check->status));
        return;
    }

    json_object *body = json_object_new_object();
    json_add_flag(body, "allowed", decision->allowed);
    json_add_text(body, "policy", ratemap_policy_name(decision->policy));
    json_add_text(body, "reason", ratemap_reason_name(decision->reason));
    json_add_seconds(body, "retry_after", decision->retry_after_ns);
    reply_check(server, request, status, check, body);
}

static void handle_auth(struct server *server, struct evhttp_request *request)
{
    static const struct handler handler = {reply_to_auth, .logs_failures = true};
    ratemap_http_request http = request_describe(request);
    ratemap_worker_request terms = {sizeof terms, &http, .flags = RATEMAP_BEGIN_NO_PREPARE};

    if (has_option(request, "on_error", "deny"))
        terms.flags |= RATEMAP_BEGIN_FAIL_CLOSED;
    if (find_header(&http, "x-forwarded-method", "x-original-method", &http.method) &&
        find_header(&http, "x-forwarded-uri", "x-original-uri", &http.target))
        request_check(server, request, &terms, &handler);
    else
        reply_error(server, request, refusal_status(request, HTTP_BADREQUEST),
                    "the proxy must set X-Forwarded-Method and X-Forwarded-Uri, or "
                    "X-Original-Method and X-Original-URI; where both are given they must agree");
}

static void handle_metrics(const struct server *server, struct evhttp_request *request)
{
    struct snapshot snapshot;
    struct text_buffer text;
    int status = snapshot_take(&snapshot, server->map);

    if (status < 0) {
        reply_error(server, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
    } else {
        if (text_buffer_open(&text))
            write_prometheus(text.file, &snapshot);
        reply_text(server, request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &text);
    }
    snapshot_free(&snapshot);
}

/* Fallback is not a failure: all hosts fall back at once, and a balancer would drop them all. */
static void handle_health(const struct server *server, struct evhttp_request *request)
{
    int status = ratemap_health(server->map, NULL);
    if (status < 0) {
        reply_error(server, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
        return;
    }

    ratemap_sync_stats sync = get_sync_stats(server->map);
    json_object *body = json_object_new_object();
    json_add_text(body, "status", sync.is_needed && !sync.is_reachable ? "fallback" : "ok");
    if (sync.is_needed) {
        json_add_flag(body, "syncer", sync.has_syncer);
        json_add_flag(body, "reachable", sync.is_reachable);
    }
    reply_check(server, request, HTTP_OK, NULL, body);
}

void handle_request(struct evhttp_request *request, void *server)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

    if (path && strncmp(path, CHECK_PREFIX, strlen(CHECK_PREFIX)) == 0)
        handle_check(server, request, path + strlen(CHECK_PREFIX));
    else if (path && strcmp(path, "/auth") == 0)
        handle_auth(server, request);
    else if (path && strcmp(path, "/metrics") == 0)
        handle_metrics(server, request);
    else if (path && strcmp(path, "/healthz") == 0)
        handle_health(server, request);
    else
        reply_error(server, request, HTTP_NOTFOUND,
                    "unknown path; use /check/POLICY, /auth, /metrics or /healthz");
}
