/* The admitted checks whose responses are still to come, as a binary heap ordered by time. */
#pragma once

#include <ratemap.h>

struct route_check;

struct pending_settlement {
    int64_t due_ns, checked_ns;
    uint32_t charge; /* its index in the traffic's charges */
    const struct route_check *check;
    ratemap_decision decision;
};

/* Initialize to zero, and free `heap`. */
struct settlement_queue {
    struct pending_settlement *heap;
    size_t count, capacity;
};

void settlement_queue_add(struct settlement_queue *queue, const struct pending_settlement *added);

static inline bool settlement_queue_has_due(const struct settlement_queue *queue, int64_t now_ns)
{
    return queue->count > 0 && queue->heap->due_ns <= now_ns;
}

/* Removes and returns the earliest. The queue must not be empty. */
struct pending_settlement settlement_queue_take(struct settlement_queue *queue);
