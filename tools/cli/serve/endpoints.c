/* The server's paths, and the answers to /check, /metrics and /healthz. */
#include <stdlib.h>
#include <string.h>

#include "cluster_status.h"
#include "metrics/prometheus.h"
#include "number.h"
#include "permit_token.h"
#include "policy_list.h"
#include "serve/forwarded.h"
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
    json_object *body = json_for_decision(&check->decision, first->key, first->key_len);

    json_add_permit(body, check->each, check->count);
    reply_check(server, request, check->http_status ? check->http_status : HTTP_OK, check, body);
}

static void check_policies(struct server *server, struct evhttp_request *request,
                           const struct policy_list *policies, struct parameter key, double cost)
{
    static const struct handler handler = {reply_to_check, .logs_failures = false};
    ratemap_worker_rule rules[RATEMAP_REQUESTS_MAX];
    ratemap_http_request http = request_describe(request);
    ratemap_worker_request terms = {sizeof terms,
                                    &http,
                                    rules,
                                    policies->count,
                                    .flags = RATEMAP_BEGIN_FAIL_CLOSED | RATEMAP_BEGIN_NO_PREPARE,
                                    .ref = server->ref};

    for (size_t i = 0; i < policies->count; i++) {
        const char *name = ratemap_policy_name(policies->requests[i].policy);
        rules[i] = (ratemap_worker_rule){{name, strlen(name)},
                                         {key.value, key.length},
                                         cost,
                                         .flags = key.value ? RATEMAP_RULE_RAW_KEY : 0};
    }
    request_check(server, request, &terms, &handler);
}

static void refuse_check(struct server *server, struct evhttp_request *request, int status,
                         int http_status, const char *message)
{
    ratemap_worker_count_failure(server->limiter, status, RATEMAP_BEGIN_FAIL_CLOSED);
    reply_error(server, request, http_status, message);
}

static void handle_check(struct server *server, struct evhttp_request *request,
                         const char *encoded_names)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter names, key = {0}, cost_text = {0};
    struct policy_list policies;
    double cost = 1;

    names.value = evhttp_uridecode(encoded_names, 0, &names.length);
    if (!server->ref)
        refuse_check(server, request, RATEMAP_ERR_DESTROYED, HTTP_SERVUNAVAIL,
                     ratemap_strerror(RATEMAP_ERR_DESTROYED));
    else if (!names.value || strlen(names.value) != names.length ||
             !policy_list_find(&policies, server->ref->map, names.value))
        refuse_check(server, request, RATEMAP_ERR_REMOVED, HTTP_NOTFOUND,
                     "there is no such policy");
    else if (!query_get(query, "key", &key) || !query_get(query, "cost", &cost_text))
        refuse_check(server, request, RATEMAP_ERR_KEY, HTTP_BADREQUEST,
                     "key and cost may each be given only once");
    else if (cost_text.value &&
             !ratemap_parse_cost((ratemap_text){cost_text.value, cost_text.length}, &cost))
        refuse_check(server, request, RATEMAP_ERR_COST, HTTP_BADREQUEST, "the cost " COST_RULE);
    else
        check_policies(server, request, &policies, key, cost);

    free(cost_text.value);
    free(key.value);
    free(names.value);
}

static void handle_metrics(struct server *server, struct evhttp_request *request)
{
    struct snapshot snapshot = {0};
    struct text_buffer text;
    int status = limiter_check_health(server);

    if (server->ref)
        status = snapshot_take(&snapshot, server->ref->map);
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
static void handle_health(struct server *server, struct evhttp_request *request)
{
    int status = limiter_check_health(server);
    if (status < 0) {
        reply_error(server, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
        return;
    }

    ratemap_sync_stats sync = get_sync_stats(server->ref->map);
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
    bool is_usual = evhttp_request_get_command(request) & USUAL_METHODS;

    limiter_refresh(server);
    if (is_ext_authz(request) || (is_usual && path && strcmp(path, AUTH_PATH) == 0))
        handle_auth(server, request);
    else if (!is_usual)
        evhttp_send_error(request, HTTP_NOTIMPLEMENTED, NULL);
    else if (path && strncmp(path, CHECK_PREFIX, strlen(CHECK_PREFIX)) == 0)
        handle_check(server, request, path + strlen(CHECK_PREFIX));
    else if (path && strcmp(path, "/metrics") == 0)
        handle_metrics(server, request);
    else if (path && strcmp(path, "/healthz") == 0)
        handle_health(server, request);
    else
        reply_error(server, request, HTTP_NOTFOUND,
                    "unknown path; use /check/POLICY, /auth, /metrics or /healthz");
}
