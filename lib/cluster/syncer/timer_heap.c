#include "cluster/syncer/timer_heap.h"

#include <stdlib.h>

static void seat(struct agenda *agenda, struct tenant *tenant, size_t rank)
{
    agenda->heap[rank] = tenant;
    tenant->rank = rank;
}

void agenda_move(struct agenda *agenda, struct tenant *tenant, uint64_t due_ns)
{
    struct tenant **heap = agenda->heap;
    size_t rank = tenant->rank;

    for (; rank > 0 && heap[(rank - 1) / 2]->due_ns > due_ns; rank = (rank - 1) / 2)
        seat(agenda, heap[(rank - 1) / 2], rank);
    for (size_t child; (child = 2 * rank + 1) < agenda->count; rank = child) {
        child += child + 1 < agenda->count && heap[child + 1]->due_ns < heap[child]->due_ns;
        if (heap[child]->due_ns >= due_ns)
            break;
        seat(agenda, heap[child], rank);
    }
    tenant->due_ns = due_ns;
    seat(agenda, tenant, rank);
}

bool agenda_add(struct agenda *agenda, struct tenant *tenant, uint64_t due_ns)
{
    if (agenda->count == agenda->room) {
        size_t room = max_u64(2 * agenda->room, 64);
        struct tenant **heap = realloc(agenda->heap, room * sizeof(struct tenant *));
        if (!heap)
            return false;
        agenda->heap = heap;
        agenda->room = room;
    }
    tenant->rank = agenda->count++;
    agenda_move(agenda, tenant, due_ns);
    return true;
}

void agenda_remove(struct agenda *agenda, struct tenant *tenant)
{
    struct tenant *last = agenda->heap[--agenda->count];

    last->rank = tenant->rank;
    if (last != tenant)
        agenda_move(agenda, last, last->due_ns);
}
