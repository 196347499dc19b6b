/* What one term of a syncer knows of the cluster policies and their leased keys. All of it is
 * private, and a successor does without it.
 */
#pragma once

#include "cluster/syncer/timer_heap.h"
#include "handle/map.h"

struct account {
    const struct view *view;
    struct keeper keeper;
    struct tenant **tenants; /* one for each slot; NULL with lease = off */
    uint64_t swept;          /* the next slot to look at */
};

/* Start it as zeros, with the first four set. */
struct books {
    ratemap *map;
    uint64_t term;
    int64_t host; /* the next account's, as each numbers its reports from 1 */
    void (*on_forgetting)(struct tenant *); /* to detach its jobs */

    struct region_view *region_view; /* pinned */
    struct account **accounts;       /* by their blocks' offsets */
    size_t count;
    struct agenda agenda;
};

/* Brings the accounts up to the map's snapshot. False if there is no memory. */
bool books_follow(struct books *books);
void books_close(struct books *books);

/* NULL if there is none. */
struct account *books_account(const struct books *books, uint64_t block_offset);

/* NULL if the key is not leased, and may not or cannot be. */
struct tenant *books_tenant(struct books *books, struct account *account,
                            const struct mailbox_request *request, bool may_add);
void books_forget(struct books *books, struct tenant *tenant);

/* Looks at some more slots for keys that no notice has announced, as after a death. */
void books_sweep(struct books *books);

/* Where a change asks for it, or everywhere, has the keys give back what they hold and take no
 * more. */
void books_heed_recalls(struct books *books, bool is_stopping, uint64_t now);
