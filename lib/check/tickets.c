/* A ticket is an index in the table plus a serial number that is never reused. rcu_writer_lock
 * guards the table, and is never held while a pending check is advanced or cancelled.
 */
#include "check/tickets.h"

#include <stdlib.h>

#include "check/bans.h"

#define INDEX_BITS 20
#define NO_INDEX   (UINT32_C(1) << INDEX_BITS)

struct ticket_entry {
    uint64_t ticket;               /* 0 if the entry is free */
    struct pending_check *pending; /* NULL while a thread is using it */
    uint64_t process;              /* a forked child must not touch its parent's requests */
    uint32_t next_free;
    bool counts_routes;
    struct address client; /* banned if the check starts a ban with that scope */
};

static struct {
    struct ticket_entry *entries;
    uint32_t size;
    uint32_t first_free;
    uint64_t issued;
} tickets = {.first_free = NO_INDEX};

static bool grow(void)
{
    uint32_t size = tickets.size ? 2 * tickets.size : 64;
    struct ticket_entry *entries =
        size <= NO_INDEX ? realloc(tickets.entries, size * sizeof *entries) : NULL;

    if (!entries)
        return false;
    for (uint32_t index = tickets.size; index < size; index++)
        entries[index] =
            (struct ticket_entry){.next_free = index + 1 < size ? index + 1 : NO_INDEX};
    tickets.first_free = tickets.size;
    tickets.entries = entries;
    tickets.size = size;
    return true;
}

ratemap_ticket tickets_issue(struct pending_check *pending)
{
    ratemap_ticket ticket = {0};

    rcu_writer_lock();
    if (tickets.first_free != NO_INDEX || grow()) {
        uint32_t index = tickets.first_free;
        ticket.opaque = ++tickets.issued << INDEX_BITS | index;
        tickets.first_free = tickets.entries[index].next_free;
        tickets.entries[index] =
            (struct ticket_entry){ticket.opaque, pending, process_serial(), NO_INDEX, false, {0}};
    }
    rcu_writer_unlock();
    if (!ticket.opaque) {
        pending_check_cancel(pending);
        pending_check_free(pending);
    }
    return ticket;
}

static uint32_t index_of(ratemap_ticket ticket)
{
    return (uint32_t)low_bits(ticket.opaque, INDEX_BITS);
}

void tickets_attribute(ratemap_ticket ticket, bool counts_routes, struct address client)
{
    rcu_writer_lock();
    tickets.entries[index_of(ticket)].counts_routes = counts_routes;
    tickets.entries[index_of(ticket)].client = client;
    rcu_writer_unlock();
}

/* Takes the check out of its entry, so that only one thread can use it. */
static struct pending_check *acquire(ratemap_ticket ticket)
{
    struct pending_check *pending = NULL;

    rcu_writer_lock();
    struct ticket_entry *entry =
        index_of(ticket) < tickets.size ? &tickets.entries[index_of(ticket)] : NULL;
    if (entry && entry->ticket == ticket.opaque && entry->process == process_serial()) {
        pending = entry->pending;
        entry->pending = NULL;
    }
    rcu_writer_unlock();
    return pending;
}

static void free_entry(uint32_t index)
{
    tickets.entries[index] = (struct ticket_entry){.next_free = tickets.first_free};
    tickets.first_free = index;
}

static void close_ticket(ratemap_ticket ticket, struct pending_check *pending, int status)
{
    rcu_writer_lock();
    struct ticket_entry entry = tickets.entries[index_of(ticket)];
    free_entry(index_of(ticket));
    rcu_writer_unlock();
    if (entry.counts_routes && (status == RATEMAP_OK || status == RATEMAP_DENIED))
        pending_check_count_routes(pending);
    if (status == RATEMAP_DENIED) {
        ratemap_decision decision;
        pending_check_report(pending, status, ticket, &decision, NULL);
        ban_client(&decision, &entry.client);
    }
    pending_check_free(pending);
}

int ratemap_poll(ratemap_ticket ticket, ratemap_decision *out, ratemap_decision *each)
{
    struct pending_check *pending = acquire(ticket);

    if (!pending) {
        if (out)
            decision_set_error(NULL, RATEMAP_ERR_TICKET, out);
        return RATEMAP_ERR_TICKET;
    }

    int status = pending_check_advance(pending);
    pending_check_report(pending, status, ticket, out, each);
    if (status != RATEMAP_PENDING) {
        close_ticket(ticket, pending, status);
        return status;
    }
    rcu_writer_lock();
    tickets.entries[index_of(ticket)].pending = pending;
    rcu_writer_unlock();
    return status;
}

int ratemap_cancel(ratemap_ticket ticket)
{
    struct pending_check *pending = acquire(ticket);

    if (!pending)
        return RATEMAP_ERR_TICKET;
    pending_check_cancel(pending);
    close_ticket(ticket, pending, RATEMAP_PENDING);
    return RATEMAP_OK;
}

void tickets_cancel_for(const ratemap *map)
{
    rcu_writer_lock();
    for (uint32_t index = 0; index < tickets.size; index++) {
        struct ticket_entry entry = tickets.entries[index];
        if (!entry.pending || !pending_check_uses_map(entry.pending, map))
            continue;

        free_entry(index);
        rcu_writer_unlock();
        if (entry.process == process_serial())
            pending_check_cancel(entry.pending);
        pending_check_free(entry.pending);
        rcu_writer_lock();
    }
    rcu_writer_unlock();
}
