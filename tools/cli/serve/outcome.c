#include "serve/outcome.h"

#include "serve/delay.h"

static int status_for_error(int error)
{
    if (error == RATEMAP_ERR_KEY)
        return HTTP_BADREQUEST;
    return error == RATEMAP_ERR_REMOVED ? HTTP_NOTFOUND : HTTP_SERVUNAVAIL;
}

void outcome_reply(struct worker *worker, struct evhttp_request *request,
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
