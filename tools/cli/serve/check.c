#include "serve/check.h"

#include <stdlib.h>
#include <string.h>

#include "number.h"
#include "policies.h"
#include "serve/delay.h"
#include "serve/pending.h"
#include "serve/query.h"
#include "serve/reply.h"
#include "serve/request.h"

static int status_for_error(int error)
{
    if (error == RATEMAP_ERR_KEY)
        return HTTP_BADREQUEST;
    return error == RATEMAP_ERR_REMOVED ? HTTP_NOTFOUND : HTTP_SERVUNAVAIL;
}

static void check_reply(struct worker *worker, struct evhttp_request *request,
                        const struct outcome *outcome)
{
    const ratemap_decision *decision = &outcome->decision;

    if (outcome->status < 0) {
        reply_error(worker, request, status_for_error(outcome->status),
                    ratemap_strerror(outcome->status));
        return;
    }

    json_object *body = json_for_decision(decision, outcome->key.value, outcome->key.length);
    if (decision->delay_ns > 0)
        delay_reply(worker, request, decision, body, outcome->each, outcome->count);
    else
        reply_decision(worker, request, decision->allowed ? HTTP_OK : HTTP_TOO_MANY_REQUESTS,
                       decision, body);
}

static void check_and_reply(struct worker *worker, struct evhttp_request *request,
                            struct policy_list *policies, struct parameter key, double cost)
{
    char address[RATEMAP_KEY_MAX];
    struct outcome outcome; /* too large to clear for every request */

    if (!key.value) {
        ratemap_http_request sent = request_describe(request);
        int length = ratemap_http_key(worker->map, &sent, (ratemap_text){NULL, 0}, address);
        key = (struct parameter){address, length > 0 ? (size_t)length : 0};
    }

    ratemap_request terms = {
        .key = key.value, .key_len = key.length, .cost = cost, .flags = RATEMAP_NOWAIT};
    outcome.status = policy_list_check(policies, terms, &outcome.decision, outcome.each);
    outcome.count = policies->count;
    outcome.key = key;
    if (outcome.status == RATEMAP_PENDING)
        pending_reply(worker, request, &outcome, check_reply);
    else
        check_reply(worker, request, &outcome);
}

static bool is_whole_text(struct parameter parameter)
{
    return parameter.value && strlen(parameter.value) == parameter.length;
}

void answer_check(struct worker *worker, struct evhttp_request *request, const char *encoded_names,
                  const char *query)
{
    struct parameter name, key = {0}, cost_text = {0};
    struct policy_list policies;
    double cost = 1;

    name.value = evhttp_uridecode(encoded_names, 0, &name.length);

    if (!is_whole_text(name) || !policy_list_find(&policies, worker->map, name.value))
        reply_error(worker, request, HTTP_NOTFOUND, "there is no such policy");
    else if (!query_get(query, "key", &key) || !query_get(query, "cost", &cost_text))
        reply_error(worker, request, HTTP_BADREQUEST, "key and cost may each be given only once");
    else if (cost_text.value && !(is_whole_text(cost_text) && parse_cost(cost_text.value, &cost)))
        reply_error(worker, request, HTTP_BADREQUEST, "the cost " COST_RULE);
    else
        check_and_reply(worker, request, &policies, key, cost);

    free(cost_text.value);
    free(key.value);
    free(name.value);
}
