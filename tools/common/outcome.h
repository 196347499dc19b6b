/* What became of a request, as nginx's $ratemap_status and Apache's RATEMAP_STATUS name it. The
 * words are those of nginx's $limit_req_status, where that has one.
 */
#pragma once

#include <ratemap.h>

enum outcome {
    OUTCOME_PENDING,
    OUTCOME_PASSED,
    OUTCOME_DELAYED,
    OUTCOME_REJECTED,
    OUTCOME_EXEMPT,
    OUTCOME_INVALID,
    OUTCOME_ERROR,
};

/* `decision` is read only for OUTCOME_PASSED. */
static inline const char *outcome_name(enum outcome outcome, const ratemap_decision *decision)
{
    static const char *const names[] = {
        [OUTCOME_PENDING] = "PENDING",   [OUTCOME_PASSED] = "PASSED", [OUTCOME_DELAYED] = "DELAYED",
        [OUTCOME_REJECTED] = "REJECTED", [OUTCOME_EXEMPT] = "EXEMPT", [OUTCOME_INVALID] = "INVALID",
        [OUTCOME_ERROR] = "ERROR",
    };

    if (outcome == OUTCOME_PASSED && decision->reason == RATEMAP_REASON_DRY_RUN)
        return "REJECTED_DRY_RUN";
    return names[outcome];
}
