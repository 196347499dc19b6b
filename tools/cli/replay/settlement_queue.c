#include "replay/settlement_queue.h"

#include "replay/alloc.h"

/* The log's order breaks a tie, so that the result does not depend on what else is pending. */
static bool is_earlier(const struct pending_settlement *a, const struct pending_settlement *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->charge < b->charge;
}

void settlement_queue_add(struct settlement_queue *queue, const struct pending_settlement *added)
{
    size_t at = queue->count++;

    queue->heap = array_reserve(queue->heap, &queue->capacity, queue->count, sizeof *queue->heap);
    for (; at > 0 && is_earlier(added, &queue->heap[(at - 1) / 2]); at = (at - 1) / 2)
        queue->heap[at] = queue->heap[(at - 1) / 2];
    queue->heap[at] = *added;
}

struct pending_settlement settlement_queue_take(struct settlement_queue *queue)
{
    struct pending_settlement *heap = queue->heap, first = heap[0], last = heap[--queue->count];
    size_t at = 0;

    for (size_t child = 1; child < queue->count; at = child, child = 2 * at + 1) {
        child += child + 1 < queue->count && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}
