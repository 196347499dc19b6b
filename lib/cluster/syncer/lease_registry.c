#include "cluster/syncer/lease_registry.h"

#include <stdlib.h>
#include <string.h>

/* Half a megabyte at each beat: a table for 100,000 keys is gone round in under a second. */
#define SWEEP_SLOTS 32768

static uint64_t read_clock(const void *clock)
{
    return clock_now(clock);
}

static uint64_t slot_count(const struct account *account)
{
    return table_slot_count(&account->view->table);
}

void books_forget(struct books *books, struct tenant *tenant)
{
    struct account *account = tenant->account;

    account->tenants[tenant->holding.slot - account->view->table.slots] = NULL;
    agenda_remove(&books->agenda, tenant);
    books->on_forgetting(tenant);
    free(tenant);
}

static void recall(struct books *books, const struct account *account)
{
    for (uint64_t i = 0; i < slot_count(account); i++) {
        struct tenant *tenant = account->tenants[i];
        if (tenant)
            tenant->holding.is_recalled = true;
        if (tenant && !tenant->job)
            agenda_move(&books->agenda, tenant, 0);
    }
}

static void close_account(struct books *books, struct account *account)
{
    for (uint64_t i = 0; account->tenants && i < slot_count(account); i++) {
        if (account->tenants[i])
            books_forget(books, account->tenants[i]);
    }
    free(account->tenants);
    free(account);
}

static void point_account(struct account *account, const struct view *view)
{
    account->view = view;
    account->keeper.quota = &view->quota;
    account->keeper.table = &view->table;
}

static struct account *open_account(struct books *books, const struct view *view)
{
    struct account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;

    account->keeper = (struct keeper){
        .term = 1 + (unsigned)(books->term % LEASE_TERMS),
        .host = books->host++,
        .now = read_clock,
        .clock = &books->map->region.clock,
    };
    point_account(account, view);
    if (slot_count(account) == 0 ||
        (account->tenants = calloc(slot_count(account), sizeof(struct tenant *))))
        return account;
    free(account);
    return NULL;
}

static struct account **place_of(const struct books *books, uint64_t block_offset)
{
    size_t low = 0, high = books->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (books->accounts[middle]->view->block_offset < block_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return &books->accounts[low];
}

struct account *books_account(const struct books *books, uint64_t block_offset)
{
    if (books->count == 0)
        return NULL;

    struct account **place = place_of(books, block_offset);
    return place < books->accounts + books->count && (*place)->view->block_offset == block_offset
               ? *place
               : NULL;
}

/* Both snapshots are pinned, so a table that has stayed is at the same address. */
static struct account *account_for(struct books *books, const struct view *view)
{
    struct account *account = books_account(books, view->block_offset);

    if (!account || account->view->table.slots != view->table.slots)
        return open_account(books, view);

    const struct quota *old = &account->view->quota, *new = &view->quota;
    bool is_same =
        old->row == new->row &&memcmp(&old->limit, &new->limit, sizeof new->limit) == 0 &&
        memcmp(&old->sharing, &new->sharing, sizeof new->sharing) == 0;
    point_account(account, view);
    if (!is_same)
        recall(books, account);
    return account;
}

static int compare_accounts(const void *a, const void *b)
{
    uint64_t left = (*(struct account *const *)a)->view->block_offset;
    uint64_t right = (*(struct account *const *)b)->view->block_offset;
    return (left > right) - (left < right);
}

/* Closes those that do not point into `next`. */
static void replace_accounts(struct books *books, struct region_view *next,
                             struct account **accounts, size_t count)
{
    struct books last = *books;

    books->region_view = next;
    books->accounts = accounts;
    books->count = count;
    for (size_t i = 0; i < last.count; i++) {
        if (books_account(books, last.accounts[i]->view->block_offset) != last.accounts[i])
            close_account(books, last.accounts[i]);
    }
    free(last.accounts);
    if (last.region_view)
        map_unpin(books->map, last.region_view);
}

bool books_follow(struct books *books)
{
    if (books->region_view == atomic_load(&books->map->region_view))
        return true;

    struct region_view *next = map_pin(books->map);
    uint64_t policy_count = next->revision.catalog->count;
    struct account **accounts = calloc(policy_count, sizeof(struct account *));
    size_t count = 0;
    bool ok = accounts;

    for (uint64_t i = 0; ok && i < policy_count; i++) {
        if (next->views[i].local && (ok = (accounts[count] = account_for(books, &next->views[i]))))
            count++;
    }
    if (count > 0)
        qsort(accounts, count, sizeof(struct account *), compare_accounts);
    replace_accounts(books, next, accounts, count);
    return ok;
}

void books_close(struct books *books)
{
    replace_accounts(books, NULL, NULL, 0);
    free(books->agenda.heap);
}

static struct tenant *tenant_at(struct books *books, struct account *account, struct slot_ref place,
                                struct key_digest name)
{
    struct tenant **entry = &account->tenants[place.slot - account->view->table.slots];

    if (*entry && (*entry)->holding.tag == place.seen.tag)
        return *entry;
    if (*entry)
        books_forget(books, *entry);

    struct tenant *tenant = calloc(1, sizeof *tenant);
    if (!tenant || !holding_adopt(&tenant->holding, &account->keeper, place) ||
        !agenda_add(&books->agenda, tenant, 0)) {
        free(tenant);
        return NULL;
    }
    tenant->account = account;
    tenant->name = name;
    lease_write_digest(&account->view->table, place, name);
    return *entry = tenant;
}

struct tenant *books_tenant(struct books *books, struct account *account,
                            const struct mailbox_request *request, bool may_add)
{
    const struct table *table = &account->view->table;
    if (!account->tenants)
        return NULL;

    struct slot_ref place = table_find(table, fingerprint_of(request->fingerprint));
    if (!place.slot && may_add)
        place = lease_find_or_insert(table, fingerprint_of(request->fingerprint));
    return place.slot ? tenant_at(books, account, place, request->name) : NULL;
}

/* A slot with no name has taken no credit, and its maker will find another. */
static void sweep_slot(struct books *books, struct account *account, uint64_t index)
{
    struct slot_ref place = table_slot_ref(&account->view->table, index);
    struct key_digest name;

    if (tag_kind(place.seen.tag) == SLOT_EMPTY)
        return;
    if (tag_kind(place.seen.tag) == SLOT_OCCUPIED &&
        lease_read_digest(&account->view->table, place, &name))
        tenant_at(books, account, place, name);
    else if (!account->tenants[index] && lease_balance(place.seen.state) >= 0)
        slot_clear(place);
}

void books_sweep(struct books *books)
{
    for (size_t i = 0; i < books->count; i++) {
        struct account *account = books->accounts[i];
        for (uint64_t left = min_u64(SWEEP_SLOTS / books->count, slot_count(account)); left > 0;
             left--) {
            sweep_slot(books, account, account->swept++);
            account->swept *= account->swept < slot_count(account);
        }
    }
}

void books_heed_recalls(struct books *books, bool is_stopping, uint64_t now)
{
    for (size_t i = 0; i < books->count; i++) {
        struct account *account = books->accounts[i];
        bool was_closing = account->keeper.is_closing;

        account->keeper.is_closing =
            is_stopping || now < shared_load(&account->view->block->leases.drain_until_ns);
        if (account->keeper.is_closing && !was_closing)
            recall(books, account);
    }
}
