/* The server's paths. */
#include "serve/answer.h"

#include <stdlib.h>
#include <string.h>

#include "number.h"
#include "serve/delay.h"
#include "serve/query.h"

#define CHECK_PREFIX "/check/"

static void check_and_reply(struct worker *worker, struct evhttp_request *request,
                            ratemap_policy *policy, struct parameter key, double cost)
{
    char address[RATEMAP_ADDRESS_KEY_SIZE];
    ratemap_decision decision;

    if (!key.value) {
        struct evhttp_connection *connection = evhttp_request_get_connection(request);
        int length =
            ratemap_address_key(worker->map, evhttp_connection_get_addr(connection), address);
        key = (struct parameter){address, length > 0 ? (size_t)length : 0};
    }

    int status = ratemap_check(policy, key.value, key.length, cost, &decision);
    if (status < 0) {
        reply_error(worker, request, status == RATEMAP_ERR_KEY ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL,
                    ratemap_strerror(status));
        return;
    }

    json_object *body = json_for_decision(&decision, key.value, key.length);
    if (decision.delay_ns > 0)
        delay_reply(worker, request, &decision, body);
    else
        reply_decision(worker, request, &decision, body);
}

static bool is_whole_text(struct parameter parameter)
{
    return parameter.value && strlen(parameter.value) == parameter.length;
}

static void answer_check(struct worker *worker, struct evhttp_request *request,
                         const char *encoded_name, const char *query)
{
    struct parameter name, key = {0}, cost_text = {0};
    double cost = 1;

    name.value = evhttp_uridecode(encoded_name, 0, &name.length);
    ratemap_policy *policy = is_whole_text(name) ? ratemap_find(worker->map, name.value) : NULL;

    if (!policy)
        reply_error(worker, request, HTTP_NOTFOUND, "there is no such policy");
    else if (!query_get(query, "key", &key) || !query_get(query, "cost", &cost_text))
        reply_error(worker, request, HTTP_BADREQUEST, "key and cost may each be given only once");
    else if (cost_text.value && !(is_whole_text(cost_text) && parse_cost(cost_text.value, &cost)))
        reply_error(worker, request, HTTP_BADREQUEST, "the cost " COST_RULE);
    else
        check_and_reply(worker, request, policy, key, cost);

    free(cost_text.value);
    free(key.value);
    free(name.value);
}

static void answer_health(const struct worker *worker, struct evhttp_request *request)
{
    int status = ratemap_peek(ratemap_policy_at(worker->map, 0), "-", 1, 0, NULL);
    if (status < 0) {
        reply_error(worker, request, HTTP_SERVUNAVAIL, ratemap_strerror(status));
        return;
    }

    json_object *body = json_object_new_object();
    json_add_text(body, "status", "ok");
    reply_json(worker, request, HTTP_OK, body);
}

void answer(struct evhttp_request *request, void *worker)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);

    if (path && strncmp(path, CHECK_PREFIX, strlen(CHECK_PREFIX)) == 0)
        answer_check(worker, request, path + strlen(CHECK_PREFIX), evhttp_uri_get_query(uri));
    else if (path && strcmp(path, "/healthz") == 0)
        answer_health(worker, request);
    else
        reply_error(worker, request, HTTP_NOTFOUND, "the paths are /check/POLICY and /healthz");
}
