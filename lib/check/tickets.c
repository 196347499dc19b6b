/* A ticket is a place in the rack, and a number that no other has had. The rack is guarded by
 * rcu_writer_lock, which is never held while an affair is worked on.
 */
#include "check/tickets.h"

#include <stdlib.h>

#include "engine/fill_decision.h"

#define PLACE_BITS 20
#define NO_PLACE   (UINT32_C(1) << PLACE_BITS)

struct stub {
    uint64_t ticket;               /* 0 if the place is free */
    struct pending_check *pending; /* NULL while a thread has it out */
    ratemap_route *route;          /* which is to count it; or NULL */
    uint64_t process;              /* a forked child must leave its parent's requests alone */
    uint32_t next_free;
};

static struct {
    struct stub *stubs;
    uint32_t size;
    uint32_t first_free;
    uint64_t issued;
} rack = {.first_free = NO_PLACE};

static bool grow(void)
{
    uint32_t size = rack.size ? 2 * rack.size : 64;
    struct stub *stubs = size <= NO_PLACE ? realloc(rack.stubs, size * sizeof *stubs) : NULL;

    if (!stubs)
        return false;
    for (uint32_t place = rack.size; place < size; place++)
        stubs[place] = (struct stub){.next_free = place + 1 < size ? place + 1 : NO_PLACE};
    rack.first_free = rack.size;
    rack.stubs = stubs;
    rack.size = size;
    return true;
}

ratemap_ticket tickets_issue(struct pending_check *pending)
{
    ratemap_ticket ticket = {0};

    rcu_writer_lock();
    if (rack.first_free != NO_PLACE || grow()) {
        uint32_t place = rack.first_free;
        ticket.opaque = ++rack.issued << PLACE_BITS | place;
        rack.first_free = rack.stubs[place].next_free;
        rack.stubs[place] = (struct stub){ticket.opaque, pending, NULL, process_serial(), NO_PLACE};
    }
    rcu_writer_unlock();
    if (!ticket.opaque) {
        pending_check_cancel(pending);
        pending_check_free(pending);
    }
    return ticket;
}

static uint32_t place_of(ratemap_ticket ticket)
{
    return (uint32_t)low_bits(ticket.opaque, PLACE_BITS);
}

void tickets_attribute(ratemap_ticket ticket, ratemap_route *route)
{
    rcu_writer_lock();
    rack.stubs[place_of(ticket)].route = route;
    rcu_writer_unlock();
}

static struct pending_check *take_out(ratemap_ticket ticket)
{
    struct pending_check *pending = NULL;

    rcu_writer_lock();
    struct stub *stub = place_of(ticket) < rack.size ? &rack.stubs[place_of(ticket)] : NULL;
    if (stub && stub->ticket == ticket.opaque && stub->process == process_serial()) {
        pending = stub->pending;
        stub->pending = NULL;
    }
    rcu_writer_unlock();
    return pending;
}

static void put_back(ratemap_ticket ticket, struct pending_check *pending)
{
    rcu_writer_lock();
    rack.stubs[place_of(ticket)].pending = pending;
    rcu_writer_unlock();
}

static void free_place(uint32_t place)
{
    rack.stubs[place] = (struct stub){.next_free = rack.first_free};
    rack.first_free = place;
}

static void end(ratemap_ticket ticket, struct pending_check *pending, int status)
{
    rcu_writer_lock();
    ratemap_route *route = rack.stubs[place_of(ticket)].route;
    free_place(place_of(ticket));
    rcu_writer_unlock();
    route_count(route, status);
    pending_check_free(pending);
}

int ratemap_poll(ratemap_ticket ticket, ratemap_decision *out, ratemap_decision *each)
{
    struct pending_check *pending = take_out(ticket);

    if (!pending) {
        if (out)
            decision_set_error(NULL, RATEMAP_ERR_TICKET, out);
        return RATEMAP_ERR_TICKET;
    }

    int status = pending_check_advance(pending);
    pending_check_report(pending, status, ticket, out, each);
    if (status == RATEMAP_PENDING)
        put_back(ticket, pending);
    else
        end(ticket, pending, status);
    return status;
}

int ratemap_cancel(ratemap_ticket ticket)
{
    struct pending_check *pending = take_out(ticket);

    if (!pending)
        return RATEMAP_ERR_TICKET;
    pending_check_cancel(pending);
    end(ticket, pending, RATEMAP_PENDING);
    return RATEMAP_OK;
}

void tickets_cancel_for(const ratemap *map)
{
    rcu_writer_lock();
    for (uint32_t place = 0; place < rack.size; place++) {
        struct stub stub = rack.stubs[place];
        if (!stub.pending || !pending_check_uses_map(stub.pending, map))
            continue;

        free_place(place);
        rcu_writer_unlock();
        if (stub.process == process_serial())
            pending_check_cancel(stub.pending);
        pending_check_free(stub.pending);
        rcu_writer_lock();
    }
    rcu_writer_unlock();
}
