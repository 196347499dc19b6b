/* Leased keys in the order in which they are due: a binary heap. */
#pragma once

#include "cluster/lease/lease_entry.h"

struct job;

/* A holding, and what the syncer is doing about it. */
struct tenant {
    struct holding holding;
    struct account *account;
    struct key_digest name;
    size_t rank; /* in the agenda */
    uint64_t due_ns;

    struct job *job; /* that is out for it, or NULL */
    struct job *queued, *last_queued;
    uint64_t queued_cost;
};

struct agenda {
    struct tenant **heap;
    size_t count;
    size_t room;
};

/* False if there is no memory. */
bool agenda_add(struct agenda *agenda, struct tenant *tenant, uint64_t due_ns);
void agenda_move(struct agenda *agenda, struct tenant *tenant, uint64_t due_ns);
void agenda_remove(struct agenda *agenda, struct tenant *tenant);

static inline uint64_t agenda_due_ns(const struct agenda *agenda)
{
    return agenda->count > 0 ? agenda->heap[0]->due_ns : UINT64_MAX;
}
