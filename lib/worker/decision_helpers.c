/* Public helpers for decisions, which need no worker. */
#include <errno.h>
#include <ratemap.h>
#include <string.h>

#include "base/clock.h"

/* The policy alone is not enough, because it may be checked with several keys. */
size_t ratemap_decision_source(const ratemap_decision *out, const ratemap_decision *each,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (each[i].policy == out->policy && each[i].remaining == out->remaining &&
            each[i].retry_after_ns == out->retry_after_ns)
            return i;
    }
    return 0;
}

void ratemap_decision_age(ratemap_decision *decision, int64_t elapsed_ns)
{
    int64_t *reset = &decision->reset_after_ns, *more = &decision->more_after_ns;

    if (elapsed_ns <= 0)
        return;
    *reset = *reset > elapsed_ns ? *reset - elapsed_ns : 0;
    *more = *more > elapsed_ns ? *more - elapsed_ns : 0;
}

void ratemap_decision_wait(ratemap_decision *decision)
{
    if (decision->delay_ns <= 0)
        return;

    struct timespec left = timespec_of((uint64_t)decision->delay_ns);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
    ratemap_decision_age(decision, decision->delay_ns);
}

/* A policy and key that were given twice share one permit, which belongs to the first. */
static bool owns_permit(const ratemap_decision *each, const ratemap_decision *own)
{
    if (!own->permit.opaque[0] && !own->permit.opaque[1])
        return false;
    for (const ratemap_decision *earlier = each; earlier < own; earlier++) {
        if (earlier->policy == own->policy &&
            memcmp(&earlier->permit, &own->permit, sizeof own->permit) == 0)
            return false;
    }
    return true;
}

size_t ratemap_permit_count(const ratemap_decision *each, size_t count)
{
    size_t permits = 0;

    for (size_t i = 0; i < count; i++)
        permits += owns_permit(each, &each[i]);
    return permits;
}

static int for_each_permit(const ratemap_decision *each, size_t count,
                           int (*action)(ratemap_policy *, ratemap_permit))
{
    size_t permits = 0, held = 0;

    for (size_t i = 0; i < count; i++) {
        if (owns_permit(each, &each[i])) {
            permits++;
            held += action(each[i].policy, each[i].permit) == RATEMAP_OK;
        }
    }
    return permits > 0 && held == permits ? RATEMAP_OK : RATEMAP_DENIED;
}

int ratemap_release_all(const ratemap_decision *each, size_t count)
{
    return for_each_permit(each, count, ratemap_release);
}

int ratemap_renew_all(const ratemap_decision *each, size_t count)
{
    return for_each_permit(each, count, ratemap_renew);
}
