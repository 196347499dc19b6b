/* The steps are all.c's, but the parts of each are put to Redis together. Those that need Redis are
 * charged before the rest, so that no charge is kept waiting to be undone. If there is only one,
 * its check does for its peek, and the whole takes one round trip.
 */
#include "check/pending_check.h"

#include <stdlib.h>
#include <string.h>

#include "engine/fill_decision.h"

enum stage { STAGE_LOOK, STAGE_PEEK_FAR, STAGE_CHARGE_FAR, STAGE_CHARGE_NEAR, STAGE_OVER };

struct progress {
    bool is_far;
    bool is_charged;
    enum stage next; /* the first that it has not been through */
    ratemap_decision peeked, charged;
};

struct pending_check {
    struct multi_check multi;
    enum stage stage;
    size_t far_count;
    bool is_denied;
    bool is_waiting;
    ratemap_request *requests;
    struct progress *progress;
    char *keys;
};

void pending_check_free(struct pending_check *pending)
{
    free(pending->multi.parts);
    free(pending->multi.sync_requests);
    free(pending->multi.each);
    free(pending->requests);
    free(pending->progress);
    free(pending->keys);
    free(pending);
}

static void copy_requests(struct pending_check *pending, const struct multi_check *multi)
{
    char *key = pending->keys;

    memcpy(pending->multi.parts, multi->parts, multi->count * sizeof *multi->parts);
    for (size_t i = 0; i < multi->count; i++) {
        pending->requests[i] = multi->requests[i];
        pending->requests[i].key = memcpy(key, multi->requests[i].key, multi->requests[i].key_len);
        key += multi->requests[i].key_len;
    }
}

struct pending_check *pending_check_begin(const struct multi_check *multi)
{
    struct pending_check *pending = malloc(sizeof *pending);
    size_t count = multi->count, key_bytes = multi->requests[0].key_len;

    if (!pending)
        return NULL;
    for (size_t i = 1; i < count; i++)
        key_bytes += multi->requests[i].key_len;
    *pending = (struct pending_check){
        .multi = {.count = count,
                  .parts = calloc(count, sizeof(struct part)),
                  .sync_requests = calloc(count, sizeof(struct sync_request)),
                  .each = calloc(count, sizeof(ratemap_decision))},
        .requests = calloc(count, sizeof(ratemap_request)),
        .progress = calloc(count, sizeof(struct progress)),
        .keys = malloc(key_bytes),
    };
    pending->multi.requests = pending->requests;
    if (!pending->multi.parts || !pending->multi.sync_requests || !pending->multi.each ||
        !pending->requests || !pending->progress || !pending->keys) {
        pending_check_free(pending);
        return NULL;
    }
    copy_requests(pending, multi);
    return pending;
}

static bool takes_part(const struct pending_check *pending, size_t index)
{
    const struct progress *progress = &pending->progress[index];

    if (pending->multi.parts[index].leader != index || progress->next > pending->stage)
        return false;
    if (pending->stage == STAGE_PEEK_FAR)
        return progress->is_far && pending->far_count > 1;
    return pending->stage == STAGE_LOOK || progress->is_far == (pending->stage == STAGE_CHARGE_FAR);
}

/* Without errands, a part that needs Redis only says so. */
static int look_at(struct pending_check *pending, size_t index)
{
    struct progress *progress = &pending->progress[index];
    struct sync_request *sync_requests = pending->multi.sync_requests;

    pending->multi.sync_requests = NULL;
    int status = multi_check_run_part(&pending->multi, index, ACTION_PEEK, &progress->peeked);
    pending->multi.sync_requests = sync_requests;

    progress->is_far = status == RATEMAP_PENDING;
    pending->far_count += progress->is_far;
    return progress->is_far ? RATEMAP_OK : status;
}

static int advance_part(struct pending_check *pending, size_t index)
{
    struct progress *progress = &pending->progress[index];
    bool charges = pending->stage >= STAGE_CHARGE_FAR;
    int status =
        pending->stage == STAGE_LOOK ? look_at(pending, index)
        : charges ? multi_check_run_part(&pending->multi, index, ACTION_CHECK, &progress->charged)
                  : multi_check_run_part(&pending->multi, index, ACTION_PEEK, &progress->peeked);

    if (status == RATEMAP_PENDING)
        return status;
    progress->next = pending->stage + 1;
    progress->is_charged = charges && status == RATEMAP_OK;
    pending->is_denied |= status == RATEMAP_DENIED;
    if (charges && status == RATEMAP_DENIED)
        progress->peeked = progress->charged;
    return status;
}

/* A stage takes as long as its slowest part, and all share one `timeout`. */
static void share_time_waited(struct pending_check *pending)
{
    struct sync_request *sync_requests = pending->multi.sync_requests;
    uint64_t waited_ns = 0;

    for (size_t i = 0; i < pending->multi.count; i++)
        waited_ns = max_u64(waited_ns, sync_requests[i].waited_ns);
    for (size_t i = 0; i < pending->multi.count; i++)
        sync_requests[i].waited_ns = waited_ns;
}

void pending_check_cancel(struct pending_check *pending)
{
    for (size_t i = 0; i < pending->multi.count; i++) {
        sync_request_cancel(&pending->multi.sync_requests[i]);
        if (pending->progress[i].is_charged)
            multi_check_undo_part(&pending->multi, i);
    }
}

static int conclude(struct pending_check *pending)
{
    struct multi_check *multi = &pending->multi;
    int status = pending->is_denied ? RATEMAP_DENIED : RATEMAP_OK;

    if (pending->is_denied)
        pending_check_cancel(pending);
    multi_check_restart(multi);
    for (size_t i = 0; i < multi->count; i++) {
        if (multi->parts[i].leader == i)
            multi_check_consider(multi, i,
                                 pending->is_denied ? &pending->progress[i].peeked
                                                    : &pending->progress[i].charged);
    }
    multi_check_finish(multi, status);
    return status;
}

int pending_check_advance(struct pending_check *pending)
{
    for (; pending->stage < STAGE_OVER && (!pending->is_denied || pending->is_waiting);
         pending->stage++) {
        pending->is_waiting = false;
        for (size_t i = 0; i < pending->multi.count; i++) {
            int status = takes_part(pending, i) ? advance_part(pending, i) : RATEMAP_OK;
            if (status < 0) {
                pending_check_cancel(pending);
                return status;
            }
            pending->is_waiting |= status == RATEMAP_PENDING;
        }
        if (pending->is_waiting)
            return RATEMAP_PENDING;
        share_time_waited(pending);
    }
    return conclude(pending);
}

static size_t first_awaited(const struct pending_check *pending)
{
    size_t index = 0;

    while (index + 1 < pending->multi.count && pending->multi.sync_requests[index].serial == 0)
        index++;
    return index;
}

void pending_check_await(const struct pending_check *pending)
{
    sync_request_await(&pending->multi.sync_requests[first_awaited(pending)]);
}

static ratemap_decision pending_decision(const struct pending_check *pending, size_t index,
                                         ratemap_ticket ticket)
{
    return (ratemap_decision){
        .status = RATEMAP_PENDING,
        .policy = pending->requests[index].policy,
        .retry_after_ns =
            (int64_t)sync_request_pause_ns(&pending->multi.sync_requests[first_awaited(pending)]),
        .ticket = ticket,
    };
}

void pending_check_report(const struct pending_check *pending, int status, ratemap_ticket ticket,
                          ratemap_decision *out, ratemap_decision *each)
{
    bool is_pending = status == RATEMAP_PENDING;

    for (size_t i = 0; each && i < pending->multi.count; i++) {
        each[i] = is_pending ? pending_decision(pending, i, ticket) : pending->multi.each[i];
        if (status < 0)
            decision_set_error(pending->requests[i].policy, status, &each[i]);
    }
    if (out)
        *out = is_pending ? pending_decision(pending, first_awaited(pending), ticket)
                          : pending->multi.chosen;
}

bool pending_check_uses_map(const struct pending_check *pending, const ratemap *map)
{
    for (size_t i = 0; i < pending->multi.count; i++) {
        if (pending->requests[i].policy->map == map)
            return true;
    }
    return false;
}
