/* An intrusive FIFO queue of calls. A zeroed queue is empty. */
#pragma once

#include "cluster/redis/client_types.h"

/* The bits of redis_call.internal.flags. */
enum {
    CALL_STALLED = 1,
    CALL_ASKING = 2,        /* sent to a node that is importing its slot */
    CALL_AWAITS_ASKING = 4, /* the next reply belongs to its ASKING prefix */
    CALL_MISSED_SCRIPT = 8,
    CALL_WITH_SCRIPT = 16, /* sent with EVAL instead of EVALSHA */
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

/* Returns NULL if the queue is empty. */
static inline struct redis_call *call_queue_pop(struct call_queue *queue)
{
    struct redis_call *call = queue->first;

    if (call)
        queue->first = call->internal.next;
    return call;
}

/* Moves the calls to a new queue, so that callbacks can push while the caller iterates. */
static inline struct call_queue call_queue_take(struct call_queue *queue)
{
    struct call_queue taken = *queue;

    *queue = (struct call_queue){0};
    return taken;
}
