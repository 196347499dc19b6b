/* The server's paths. */
#include "serve/answer.h"

#include <string.h>

#include "cluster.h"
#include "metrics/prometheus.h"
#include "serve/auth.h"
#include "serve/check.h"
#include "serve/reply.h"

#define CHECK_PREFIX "/check/"

static void answer_metrics(const struct worker *worker, struct evhttp_request *request)
{
    struct reading reading;
    struct text_buffer text;
    int status = reading_take(&reading, worker->map);

    if (status < 0) {
        reply_error(worker, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
    } else {
        if (text_buffer_open(&text))
            write_prometheus(text.file, &reading);
        reply_text(worker, request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &text);
    }
    reading_free(&reading);
}

/* Falling back is no failure: every host does it at once, and a balancer would drop them all. */
static json_object *json_for_health(ratemap_sync_stats sync)
{
    json_object *body = json_object_new_object();

    json_add_text(body, "status", sync.is_needed && !sync.is_reachable ? "fallback" : "ok");
    if (sync.is_needed) {
        json_add_flag(body, "syncer", sync.has_syncer);
        json_add_flag(body, "reachable", sync.is_reachable);
    }
    return body;
}

static void answer_health(const struct worker *worker, struct evhttp_request *request)
{
    int status = ratemap_health(worker->map, NULL);

    if (status < 0)
        reply_error(worker, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
    else
        reply_json(worker, request, HTTP_OK, json_for_health(cluster_state(worker->map)));
}

void answer(struct evhttp_request *request, void *worker)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);

    if (path && strncmp(path, CHECK_PREFIX, strlen(CHECK_PREFIX)) == 0)
        answer_check(worker, request, path + strlen(CHECK_PREFIX), evhttp_uri_get_query(uri));
    else if (path && strcmp(path, "/auth") == 0)
        answer_auth(worker, request);
    else if (path && strcmp(path, "/metrics") == 0)
        answer_metrics(worker, request);
    else if (path && strcmp(path, "/healthz") == 0)
        answer_health(worker, request);
    else
        reply_error(worker, request, HTTP_NOTFOUND,
                    "the paths are /check/POLICY, /auth, /metrics and /healthz");
}
