#include "serve/delay.h"

#include <stdlib.h>
#include <string.h>

#include "../../common/decision.h"
#include "serve/held.h"

struct delayed {
    struct held held;
    ratemap_decision decision;
    json_object *body;
    size_t count;
    ratemap_decision each[];
};

static void release_permits(const ratemap_decision *each, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ratemap_release(each[i].policy, each[i].permit);
}

static void abandon(struct held *held)
{
    struct delayed *delayed = (struct delayed *)held;

    release_permits(delayed->each, delayed->count);
    json_object_put(delayed->body);
    free(delayed);
}

static void fall_due(struct held *held)
{
    struct delayed *delayed = (struct delayed *)held;
    ratemap_decision *decision = &delayed->decision;

    decision_age(decision, decision->delay_ns);
    held_end(held);
    reply_decision(held->worker, held->request, HTTP_OK, decision, delayed->body);
    free(delayed);
}

void delay_reply(struct worker *worker, struct evhttp_request *request,
                 const ratemap_decision *decision, json_object *body, const ratemap_decision *each,
                 size_t count)
{
    struct delayed *delayed = malloc(sizeof *delayed + count * sizeof *each);
    if (!delayed) {
        release_permits(each, count);
        json_object_put(body);
        reply_error(worker, request, HTTP_SERVUNAVAIL, "out of memory");
        return;
    }

    *delayed = (struct delayed){
        .held = {worker, request, .fall_due = fall_due, .abandon = abandon},
        .decision = *decision,
        .body = body,
        .count = count,
    };
    memcpy(delayed->each, each, count * sizeof *each);
    held_start(&delayed->held, decision->delay_ns);
}
