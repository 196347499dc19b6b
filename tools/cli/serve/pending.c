#include "serve/pending.h"

#include <stdlib.h>
#include <string.h>

#include "serve/held.h"
#include "serve/reply.h"

struct pending {
    struct held held;
    ratemap_ticket ticket;
    outcome_replier *reply;
    size_t count;
    size_t key_len;
    char key[];
};

static void abandon(struct held *held)
{
    struct pending *pending = (struct pending *)held;

    ratemap_cancel(pending->ticket);
    free(pending);
}

static void poll_ticket(struct held *held)
{
    struct pending *pending = (struct pending *)held;
    struct outcome outcome; /* too large to clear at every poll */

    outcome.status = ratemap_poll(pending->ticket, &outcome.decision, outcome.each);
    if (outcome.status == RATEMAP_PENDING) {
        held_wait(held, outcome.decision.retry_after_ns);
        return;
    }
    outcome.count = pending->count;
    outcome.key = (struct parameter){pending->key, pending->key_len};
    held_end(held);
    pending->reply(held->worker, held->request, &outcome);
    free(pending);
}

void pending_reply(struct worker *worker, struct evhttp_request *request,
                   const struct outcome *outcome, outcome_replier *reply)
{
    struct pending *pending = malloc(sizeof *pending + outcome->key.length);
    if (!pending) {
        ratemap_cancel(outcome->decision.ticket);
        reply_error(worker, request, HTTP_SERVUNAVAIL, "out of memory");
        return;
    }

    *pending = (struct pending){
        .held = {worker, request, .fall_due = poll_ticket, .abandon = abandon},
        .ticket = outcome->decision.ticket,
        .reply = reply,
        .count = outcome->count,
        .key_len = outcome->key.length,
    };
    memcpy(pending->key, outcome->key.value, outcome->key.length);
    held_start(&pending->held, outcome->decision.retry_after_ns);
}
