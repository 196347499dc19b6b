#include "serve/auth.h"

#include <stdlib.h>
#include <string.h>

#include "serve/delay.h"
#include "serve/pending.h"
#include "serve/reply.h"
#include "serve/request.h"
#include "text.h"

enum { HTTP_FORBIDDEN = 403 };

/* A proxy sets one of the two names, and passes on what its client sent under the other. */
static bool find_agreed(const ratemap_http_request *request, const char *name,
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

/* Anything else is ignored: some proxies pass on their client's query. */
static bool query_says(struct evhttp_request *request, const char *name, const char *wanted)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct parameter parameter = {0};
    bool says = query_get(query, name, &parameter) && parameter.value &&
                strcmp(parameter.value, wanted) == 0;

    free(parameter.value);
    return says;
}

/* nginx takes any refusal but 401 and 403 for a fault of ours, so the true one goes in a header. */
static int refusal(struct evhttp_request *request, int status)
{
    char text[16];

    snprintf(text, sizeof text, "%d", status);
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Ratemap-Status", text);
    return query_says(request, "refuse_with", "403") ? HTTP_FORBIDDEN : status;
}

static void reply_failure(struct worker *worker, struct evhttp_request *request, int error)
{
    bool denies = query_says(request, "on_error", "deny");

    if (worker->last_failure != error)
        complain("worker %d: cannot check requests: %s", worker->number, ratemap_strerror(error));
    worker->last_failure = error;
    reply_error(worker, request, denies ? refusal(request, HTTP_SERVUNAVAIL) : HTTP_OK,
                ratemap_strerror(error));
}

/* A denial's body reaches the client, and so has no key: that may be a cookie kept from scripts. */
static json_object *json_for_verdict(const ratemap_decision *decision)
{
    json_object *body = json_object_new_object();

    json_add_flag(body, "allowed", decision->allowed);
    json_add_text(body, "policy", ratemap_policy_name(decision->policy));
    json_add_text(body, "reason", ratemap_reason_name(decision->reason));
    json_add_seconds(body, "retry_after", decision->retry_after_ns);
    return body;
}

static void auth_reply(struct worker *worker, struct evhttp_request *request,
                       const struct outcome *outcome)
{
    const ratemap_decision *decision = &outcome->decision;

    if (outcome->status == RATEMAP_ERR_KEY)
        reply_error(worker, request, refusal(request, HTTP_BADREQUEST),
                    "a part of the key is too long, or is given twice");
    else if (outcome->status < 0)
        reply_failure(worker, request, outcome->status);
    else if (decision->delay_ns > 0)
        delay_reply(worker, request, decision, json_for_verdict(decision), outcome->each,
                    outcome->count);
    else
        reply_decision(worker, request,
                       decision->allowed ? HTTP_OK : refusal(request, HTTP_TOO_MANY_REQUESTS),
                       decision, json_for_verdict(decision));
}

static void check_by_routes(struct worker *worker, struct evhttp_request *request,
                            const ratemap_http_request *original)
{
    ratemap_match match; /* both are too large to clear for every request */
    struct outcome outcome;

    outcome.status = ratemap_route_match(worker->map, original, &match);
    if (outcome.status >= 0)
        outcome.status = ratemap_route_check(&match, &outcome.decision, outcome.each);
    outcome.count = match.count;
    outcome.key = (struct parameter){match.keys, 0};
    if (outcome.status == RATEMAP_PENDING)
        pending_reply(worker, request, &outcome, auth_reply);
    else
        auth_reply(worker, request, &outcome);
}

void answer_auth(struct worker *worker, struct evhttp_request *request)
{
    ratemap_http_request original = request_describe(request);

    if (find_agreed(&original, "x-forwarded-method", "x-original-method", &original.method) &&
        find_agreed(&original, "x-forwarded-uri", "x-original-uri", &original.target))
        check_by_routes(worker, request, &original);
    else
        reply_error(worker, request, refusal(request, HTTP_BADREQUEST),
                    "the proxy must set X-Forwarded-Method and X-Forwarded-Uri, or "
                    "X-Original-Method and X-Original-URI; where both are given they must agree");
}
