/* A process as the owner of permits: its number in the region, and the lock that shows it alive. */
#pragma once

#include "handle/region_view.h"

/* It belongs to a map, and changes under rcu_writer_lock. */
struct owner {
    _Atomic uint64_t number;   /* 0 until the process has its lock */
    _Atomic uint64_t retry_ns; /* after a failure, the region's time of the next attempt */
    int lock_fd;               /* -1 for a lock on the region's own descriptor */
    const struct region *region;
    struct region_view *_Atomic const *region_view;
    struct owner *next; /* in the process's list, while it has a number */
};

/* Gives the owner a number, or sets `retry_ns`. Do not call it inside a read-side section. */
void owner_register(struct owner *owner);

/* Turns its permits into ordinary ones, and drops its lock. Returns false if the region's
 * descriptor must stay open, because another map's lock would end with it. */
bool owner_unregister(struct owner *owner);
