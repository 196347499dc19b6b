/* What every server does with a decision while its request lasts. */
#pragma once

#include <ratemap.h>

static inline bool decision_has_permit(const ratemap_decision *decision)
{
    return decision->permit.opaque[0] || decision->permit.opaque[1];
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
