/* The steps are all.c's, but the parts of each are put to Redis together. Those that need Redis are
 * charged before the rest, so that no charge is kept waiting to be undone. If there is only one,
 * its check does for its peek, and the whole takes one round trip.
 */
#include "cluster/check/pending_check.h"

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

struct affair {
    struct joint joint;
    enum stage stage;
    size_t far_count;
    bool is_denied;
    bool is_waiting;
    ratemap_request *requests;
    struct progress *progress;
    char *keys;
};

void affair_free(struct affair *affair)
{
    free(affair->joint.parts);
    free(affair->joint.errands);
    free(affair->joint.each);
    free(affair->requests);
    free(affair->progress);
    free(affair->keys);
    free(affair);
}

static void copy_requests(struct affair *affair, const struct joint *joint)
{
    char *key = affair->keys;

    memcpy(affair->joint.parts, joint->parts, joint->count * sizeof *joint->parts);
    for (size_t i = 0; i < joint->count; i++) {
        affair->requests[i] = joint->requests[i];
        affair->requests[i].key = memcpy(key, joint->requests[i].key, joint->requests[i].key_len);
        key += joint->requests[i].key_len;
    }
}

struct affair *affair_begin(const struct joint *joint)
{
    struct affair *affair = malloc(sizeof *affair);
    size_t count = joint->count, key_bytes = joint->requests[0].key_len;

    if (!affair)
        return NULL;
    for (size_t i = 1; i < count; i++)
        key_bytes += joint->requests[i].key_len;
    *affair = (struct affair){
        .joint = {.count = count,
                  .parts = calloc(count, sizeof(struct part)),
                  .errands = calloc(count, sizeof(struct errand)),
                  .each = calloc(count, sizeof(ratemap_decision))},
        .requests = calloc(count, sizeof(ratemap_request)),
        .progress = calloc(count, sizeof(struct progress)),
        .keys = malloc(key_bytes),
    };
    affair->joint.requests = affair->requests;
    if (!affair->joint.parts || !affair->joint.errands || !affair->joint.each ||
        !affair->requests || !affair->progress || !affair->keys) {
        affair_free(affair);
        return NULL;
    }
    copy_requests(affair, joint);
    return affair;
}

static bool takes_part(const struct affair *affair, size_t index)
{
    const struct progress *progress = &affair->progress[index];

    if (affair->joint.parts[index].leader != index || progress->next > affair->stage)
        return false;
    if (affair->stage == STAGE_PEEK_FAR)
        return progress->is_far && affair->far_count > 1;
    return affair->stage == STAGE_LOOK || progress->is_far == (affair->stage == STAGE_CHARGE_FAR);
}

/* Without errands, a part that needs Redis only says so. */
static int look_at(struct affair *affair, size_t index)
{
    struct progress *progress = &affair->progress[index];
    struct errand *errands = affair->joint.errands;

    affair->joint.errands = NULL;
    int status = joint_run_part(&affair->joint, index, ACTION_PEEK, &progress->peeked);
    affair->joint.errands = errands;

    progress->is_far = status == RATEMAP_PENDING;
    affair->far_count += progress->is_far;
    return progress->is_far ? RATEMAP_OK : status;
}

static int advance_part(struct affair *affair, size_t index)
{
    struct progress *progress = &affair->progress[index];
    bool charges = affair->stage >= STAGE_CHARGE_FAR;
    int status = affair->stage == STAGE_LOOK ? look_at(affair, index)
                 : charges ? joint_run_part(&affair->joint, index, ACTION_CHECK, &progress->charged)
                           : joint_run_part(&affair->joint, index, ACTION_PEEK, &progress->peeked);

    if (status == RATEMAP_PENDING)
        return status;
    progress->next = affair->stage + 1;
    progress->is_charged = charges && status == RATEMAP_OK;
    affair->is_denied |= status == RATEMAP_DENIED;
    if (charges && status == RATEMAP_DENIED)
        progress->peeked = progress->charged;
    return status;
}

/* A stage takes as long as its slowest part, and all share one `timeout`. */
static void share_time_waited(struct affair *affair)
{
    struct errand *errands = affair->joint.errands;
    uint64_t waited_ns = 0;

    for (size_t i = 0; i < affair->joint.count; i++)
        waited_ns = max_u64(waited_ns, errands[i].waited_ns);
    for (size_t i = 0; i < affair->joint.count; i++)
        errands[i].waited_ns = waited_ns;
}

void affair_cancel(struct affair *affair)
{
    for (size_t i = 0; i < affair->joint.count; i++) {
        errand_cancel(&affair->joint.errands[i]);
        if (affair->progress[i].is_charged)
            joint_undo_part(&affair->joint, i);
    }
}

static int conclude(struct affair *affair)
{
    struct joint *joint = &affair->joint;
    int status = affair->is_denied ? RATEMAP_DENIED : RATEMAP_OK;

    if (affair->is_denied)
        affair_cancel(affair);
    joint_restart(joint);
    for (size_t i = 0; i < joint->count; i++) {
        if (joint->parts[i].leader == i)
            joint_consider(joint, i,
                           affair->is_denied ? &affair->progress[i].peeked
                                             : &affair->progress[i].charged);
    }
    joint_conclude(joint, status);
    return status;
}

int affair_advance(struct affair *affair)
{
    for (; affair->stage < STAGE_OVER && (!affair->is_denied || affair->is_waiting);
         affair->stage++) {
        affair->is_waiting = false;
        for (size_t i = 0; i < affair->joint.count; i++) {
            int status = takes_part(affair, i) ? advance_part(affair, i) : RATEMAP_OK;
            if (status < 0) {
                affair_cancel(affair);
                return status;
            }
            affair->is_waiting |= status == RATEMAP_PENDING;
        }
        if (affair->is_waiting)
            return RATEMAP_PENDING;
        share_time_waited(affair);
    }
    return conclude(affair);
}

static size_t first_awaited(const struct affair *affair)
{
    size_t index = 0;

    while (index + 1 < affair->joint.count && affair->joint.errands[index].serial == 0)
        index++;
    return index;
}

void affair_await(const struct affair *affair)
{
    errand_await(&affair->joint.errands[first_awaited(affair)]);
}

static ratemap_decision pending_decision(const struct affair *affair, size_t index,
                                         ratemap_ticket ticket)
{
    return (ratemap_decision){
        .status = RATEMAP_PENDING,
        .policy = affair->requests[index].policy,
        .retry_after_ns = (int64_t)errand_pause_ns(&affair->joint.errands[first_awaited(affair)]),
        .ticket = ticket,
    };
}

void affair_report(const struct affair *affair, int status, ratemap_ticket ticket,
                   ratemap_decision *out, ratemap_decision *each)
{
    bool is_pending = status == RATEMAP_PENDING;

    for (size_t i = 0; each && i < affair->joint.count; i++) {
        each[i] = is_pending ? pending_decision(affair, i, ticket) : affair->joint.each[i];
        if (status < 0)
            report_error(affair->requests[i].policy, status, &each[i]);
    }
    if (out)
        *out = is_pending ? pending_decision(affair, first_awaited(affair), ticket)
                          : affair->joint.chosen;
}

bool affair_concerns(const struct affair *affair, const ratemap *map)
{
    for (size_t i = 0; i < affair->joint.count; i++) {
        if (affair->requests[i].policy->map == map)
            return true;
    }
    return false;
}
