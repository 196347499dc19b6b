/* What every server does with a decision while its request lasts. */
#pragma once

#include <ratemap.h>
#include <string.h>

#include "clock.h"

static inline bool decision_has_permit(const ratemap_decision *decision)
{
    return decision->permit.opaque[0] || decision->permit.opaque[1];
}

/* A policy and key that were given twice have one permit between them, which is the first's. */
static inline bool decision_owns_permit(const ratemap_decision *each, size_t index)
{
    const ratemap_decision *own = &each[index];

    if (!decision_has_permit(own))
        return false;
    for (const ratemap_decision *earlier = each; earlier < own; earlier++) {
        if (earlier->policy == own->policy &&
            memcmp(&earlier->permit, &own->permit, sizeof own->permit) == 0)
            return false;
    }
    return true;
}

/* Which of several requests a joint decision has its figures from. The policy alone does not tell,
 * as it may be asked about several keys. */
static inline size_t decision_source(const ratemap_decision *joint, const ratemap_decision *each,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (each[i].policy == joint->policy && each[i].remaining == joint->remaining &&
            each[i].retry_after_ns == joint->retry_after_ns)
            return i;
    }
    return 0;
}

/* As in Retry-After; 0 where there is no such header. */
static inline int64_t decision_retry_seconds(const ratemap_decision *decision)
{
    if (decision->allowed || decision->retry_after_ns == RATEMAP_NEVER)
        return 0;
    return decision->retry_after_ns > 0 ? ns_to_units(decision->retry_after_ns, NS_PER_SECOND) : 1;
}

static inline int64_t sooner_by(int64_t wait_ns, int64_t passed_ns)
{
    return wait_ns > passed_ns ? wait_ns - passed_ns : 0;
}

/* Headers count from the answer, which a delay may have held up. */
static inline void decision_age(ratemap_decision *decision, int64_t passed_ns)
{
    decision->reset_after_ns = sooner_by(decision->reset_after_ns, passed_ns);
    decision->more_after_ns = sooner_by(decision->more_after_ns, passed_ns);
}
