/* Calls in order, linked through themselves. A zeroed queue is empty. */
#pragma once

#include "cluster/redis/client_types.h"

/* For a call's own.flags. */
enum {
    CALL_STALLED = 1,
    CALL_ASKING = 2,        /* it goes to a node that is importing its slot */
    CALL_AWAITS_ASKING = 4, /* the reply to ASKING comes before its own */
    CALL_MISSED_SCRIPT = 8,
    CALL_WITH_SCRIPT = 16, /* EVAL, not EVALSHA */
};

struct call_queue {
    struct redis_call *first, *last;
};

static inline void call_queue_push(struct call_queue *queue, struct redis_call *call)
{
    call->internal.next = NULL;
    if (queue->first)
        queue->last->internal.next = call;
    else
        queue->first = call;
    queue->last = call;
}

/* NULL if it is empty. */
static inline struct redis_call *call_queue_pop(struct call_queue *queue)
{
    struct redis_call *call = queue->first;

    if (call)
        queue->first = call->internal.next;
    return call;
}

/* Empties it, so that callbacks may add to it while the old calls are gone through. */
static inline struct call_queue call_queue_take(struct call_queue *queue)
{
    struct call_queue taken = *queue;

    *queue = (struct call_queue){0};
    return taken;
}
