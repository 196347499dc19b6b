/* An intrusive binary min-heap of timers, ordered by due time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/integer.h"

struct timer {
    uint64_t due_ns;
    size_t index; /* in the heap */
};

struct timer_heap {
    struct timer **heap;
    size_t count;
    size_t capacity;
};

/* False if out of memory. */
bool timer_heap_add(struct timer_heap *timers, struct timer *timer, uint64_t due_ns);
void timer_heap_update(struct timer_heap *timers, struct timer *timer, uint64_t due_ns);
void timer_heap_remove(struct timer_heap *timers, struct timer *timer);

static inline uint64_t timer_heap_due_ns(const struct timer_heap *timers)
{
    return timers->count > 0 ? timers->heap[0]->due_ns : UINT64_MAX;
}
