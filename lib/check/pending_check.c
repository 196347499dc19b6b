/* The steps are those of check_all.c, but each stage sends all of its parts to Redis at once. The
 * remote parts are charged before the local ones, so that no local charge waits for a reply that
 * could undo it. A single remote part skips its peek, so the whole check takes one round trip.
 *
 * A part that must wait for a permit counts as remote.
 */
#include "check/pending_check.h"

#include <stdlib.h>
#include <string.h>

#include "handle/route_counters.h"

enum stage { PEEK_LOCAL, PEEK_REMOTE, CHARGE_REMOTE, CHARGE_LOCAL, ALL_DONE };

struct progress {
    bool is_remote;
    enum stage next; /* the first stage that the part has not completed */
    ratemap_decision peeked, charged;
};

struct pending_check {
    struct multi_check multi;
    enum stage stage;
    size_t remote_count;
    bool is_denied;
    bool is_waiting;
    ratemap_request *requests;
    char *keys;
    struct progress progress[];
};

void pending_check_free(struct pending_check *pending)
{
    free(pending->multi.parts);
    free(pending->multi.sync_requests);
    free(pending->multi.waiters);
    free(pending->multi.each);
    free(pending->requests);
    free(pending->keys);
    free(pending);
}

struct pending_check *pending_check_begin(const struct multi_check *multi)
{
    size_t count = multi->count, key_bytes = multi->requests[0].key_len;
    struct pending_check *pending = calloc(1, sizeof *pending + count * sizeof(struct progress));

    if (!pending)
        return NULL;
    for (size_t i = 1; i < count; i++)
        key_bytes += multi->requests[i].key_len;
    pending->multi.count = count;
    pending->multi.parts = calloc(count, sizeof(struct part));
    pending->multi.sync_requests = calloc(count, sizeof(struct sync_request));
    pending->multi.waiters = calloc(count, sizeof(struct waiter));
    pending->multi.each = calloc(count, sizeof(ratemap_decision));
    pending->keys = malloc(key_bytes);
    pending->multi.requests = pending->requests = calloc(count, sizeof(ratemap_request));
    if (!pending->multi.parts || !pending->multi.sync_requests || !pending->multi.waiters ||
        !pending->multi.each || !pending->requests || !pending->keys) {
        pending_check_free(pending);
        return NULL;
    }

    char *key = pending->keys;
    for (size_t i = 0; i < count; i++) {
        pending->multi.parts[i] = multi->parts[i];
        pending->requests[i] = multi->requests[i];
        pending->requests[i].key = memcpy(key, multi->requests[i].key, multi->requests[i].key_len);
        key += multi->requests[i].key_len;
    }
    return pending;
}

static bool is_due(const struct pending_check *pending, size_t index)
{
    const struct progress *progress = &pending->progress[index];

    if (pending->multi.parts[index].first != index || progress->next > pending->stage)
        return false;
    if (pending->stage == PEEK_REMOTE)
        return progress->is_remote && pending->remote_count > 1;
    return pending->stage == PEEK_LOCAL || progress->is_remote == (pending->stage == CHARGE_REMOTE);
}

/* Without sync requests, a part that must wait returns RATEMAP_PENDING and sends nothing. */
static int peek_locally(struct pending_check *pending, size_t index)
{
    struct progress *progress = &pending->progress[index];
    struct sync_request *sync_requests = pending->multi.sync_requests;

    pending->multi.sync_requests = NULL;
    int status = multi_check_run_part(&pending->multi, index, ACTION_PEEK, &progress->peeked);
    pending->multi.sync_requests = sync_requests;

    progress->is_remote = status == RATEMAP_PENDING;
    pending->remote_count += progress->is_remote;
    return progress->is_remote ? RATEMAP_OK : status;
}

static int advance_part(struct pending_check *pending, size_t index)
{
    struct progress *progress = &pending->progress[index];
    bool charges = pending->stage >= CHARGE_REMOTE;
    enum action action = charges ? request_action(&pending->requests[index]) : ACTION_PEEK;
    int status = pending->stage == PEEK_LOCAL
                     ? peek_locally(pending, index)
                     : multi_check_run_part(&pending->multi, index, action,
                                            charges ? &progress->charged : &progress->peeked);

    if (status == RATEMAP_PENDING)
        return status;
    progress->next = pending->stage + 1;
    pending->is_denied |= status == RATEMAP_DENIED;
    if (charges && status == RATEMAP_DENIED)
        progress->peeked = progress->charged;
    return status;
}

/* A stage takes as long as its slowest part, and all the stages share one `timeout`. */
static void share_time_waited(struct pending_check *pending)
{
    struct sync_request *sync_requests = pending->multi.sync_requests;
    uint64_t waited_ns = 0;

    for (size_t i = 0; i < pending->multi.count; i++)
        waited_ns = max_u64(waited_ns, sync_requests[i].waited_ns);
    for (size_t i = 0; i < pending->multi.count; i++)
        sync_requests[i].waited_ns = waited_ns;
}

static int finish(struct pending_check *pending)
{
    struct multi_check *multi = &pending->multi;
    int status = pending->is_denied ? RATEMAP_DENIED : RATEMAP_OK;

    if (pending->is_denied)
        multi_check_roll_back(multi);
    multi_check_restart(multi);
    for (size_t i = 0; i < multi->count; i++) {
        if (multi->parts[i].first == i)
            multi_check_consider(multi, i,
                                 pending->is_denied ? &pending->progress[i].peeked
                                                    : &pending->progress[i].charged);
    }
    multi_check_finish(multi, status);
    return status;
}

int pending_check_advance(struct pending_check *pending)
{
    for (; pending->stage < ALL_DONE && (!pending->is_denied || pending->is_waiting);
         pending->stage++) {
        pending->is_waiting = false;
        for (size_t i = 0; i < pending->multi.count; i++) {
            int status = is_due(pending, i) ? advance_part(pending, i) : RATEMAP_OK;
            if (status < 0) {
                multi_check_roll_back(&pending->multi);
                return status;
            }
            pending->is_waiting |= status == RATEMAP_PENDING;
        }
        if (pending->is_waiting)
            return RATEMAP_PENDING;
        share_time_waited(pending);
    }
    return finish(pending);
}

static size_t first_awaited(const struct pending_check *pending)
{
    size_t index = 0;

    while (index + 1 < pending->multi.count && pending->multi.sync_requests[index].serial == 0 &&
           !waiter_is_waiting(&pending->multi.waiters[index]))
        index++;
    return index;
}

void pending_check_cancel(struct pending_check *pending)
{
    multi_check_roll_back(&pending->multi);
}

void pending_check_await(const struct pending_check *pending)
{
    size_t index = first_awaited(pending);

    call_await(&pending->multi.sync_requests[index], &pending->multi.waiters[index]);
}

static uint64_t pause_ns(const struct pending_check *pending)
{
    size_t index = first_awaited(pending);
    const struct sync_request *sync_request = &pending->multi.sync_requests[index];

    return sync_request->serial != 0 ? sync_request_pause_ns(sync_request)
                                     : pending->multi.waiters[index].pause_ns;
}

static ratemap_decision pending_decision(const struct pending_check *pending, size_t index,
                                         ratemap_ticket ticket)
{
    return (ratemap_decision){
        .status = RATEMAP_PENDING,
        .policy = pending->requests[index].policy,
        .retry_after_ns = (int64_t)pause_ns(pending),
        .ticket = ticket,
    };
}

void pending_check_report(const struct pending_check *pending, int status, ratemap_ticket ticket,
                          ratemap_decision *out, ratemap_decision *each)
{
    bool is_pending = status == RATEMAP_PENDING;

    for (size_t i = 0; each && i < pending->multi.count; i++)
        each[i] = is_pending ? pending_decision(pending, i, ticket) : pending->multi.each[i];
    multi_check_report(&pending->multi, status, out, each);
    if (out && is_pending)
        *out = pending_decision(pending, first_awaited(pending), ticket);
}

void pending_check_count_routes(const struct pending_check *pending)
{
    const struct multi_check *multi = &pending->multi;

    routes_count(multi->requests, multi->count, &multi->chosen, multi->each);
}

bool pending_check_uses_map(const struct pending_check *pending, const ratemap *map)
{
    for (size_t i = 0; i < pending->multi.count; i++) {
        if (pending->requests[i].policy->map == map)
            return true;
    }
    return false;
}
