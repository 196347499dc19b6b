#include "cluster/syncer/timer_heap.h"

#include <stdlib.h>

static void put(struct timer_heap *timers, struct timer *timer, size_t index)
{
    timers->heap[index] = timer;
    timer->index = index;
}

void timer_heap_update(struct timer_heap *timers, struct timer *timer, uint64_t due_ns)
{
    struct timer **heap = timers->heap;
    size_t index = timer->index;

    for (; index > 0 && heap[(index - 1) / 2]->due_ns > due_ns; index = (index - 1) / 2)
        put(timers, heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < timers->count; index = child) {
        child += child + 1 < timers->count && heap[child + 1]->due_ns < heap[child]->due_ns;
        if (heap[child]->due_ns >= due_ns)
            break;
        put(timers, heap[child], index);
    }
    timer->due_ns = due_ns;
    put(timers, timer, index);
}

bool timer_heap_add(struct timer_heap *timers, struct timer *timer, uint64_t due_ns)
{
    if (timers->count == timers->capacity) {
        size_t capacity = max_u64(2 * timers->capacity, 64);
        struct timer **heap = realloc(timers->heap, capacity * sizeof(struct timer *));
        if (!heap)
            return false;
        timers->heap = heap;
        timers->capacity = capacity;
    }
    timer->index = timers->count++;
    timer_heap_update(timers, timer, due_ns);
    return true;
}

void timer_heap_remove(struct timer_heap *timers, struct timer *timer)
{
    struct timer *last = timers->heap[--timers->count];

    last->index = timer->index;
    if (last != timer)
        timer_heap_update(timers, last, last->due_ns);
}
