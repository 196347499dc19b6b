#include "concurrency/scheduler/resettable_heap.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "support/link_wrap.h"

#define ALIGNMENT 16

struct heap {
    size_t used;
    alignas(ALIGNMENT) char bytes[4 << 20];
};

static struct heap heap, saved;

static void copy_heap(struct heap *to, const struct heap *from)
{
    to->used = from->used;
    memcpy(to->bytes, from->bytes, from->used);
}

void heap_save(void)
{
    copy_heap(&saved, &heap);
}

void heap_restore(void)
{
    copy_heap(&heap, &saved);
}

void heap_empty(void)
{
    heap.used = 0;
}

static void *take(size_t bytes)
{
    char *start = heap.bytes + heap.used;

    heap.used += divide_up(bytes, ALIGNMENT) * ALIGNMENT;
    if (heap.used > sizeof heap.bytes / 2)
        abort();
    return start;
}

WRAP(void *, malloc, size_t bytes)
{
    return take(bytes);
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return memset(take(count * bytes), 0, count * bytes);
}

/* It may copy past the old block, which is safe because half of the heap is never used. */
WRAP(void *, realloc, void *old, size_t bytes)
{
    return old ? memmove(take(bytes), old, bytes) : take(bytes);
}

WRAP(void, free, void *memory)
{
    if ((uintptr_t)memory - (uintptr_t)heap.bytes >= sizeof heap.bytes)
        real_free(memory);
}
