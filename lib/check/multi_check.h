/* The steps of an all-or-nothing check over several policies: run a part, roll back, choose the
 * decision to report, and count. check_all.c runs them on the stack when this host can decide
 * alone. pending_check.c runs them in stages when Redis is needed.
 */
#pragma once

#include "check/call.h"

/* The state of one request. The request itself is read again from the caller's array. */
struct part {
    size_t first; /* the first part with this policy and key, which is charged for all of them */
    bool is_charged;
    uint64_t fingerprint;
    struct receipt receipt;
    struct check_result result;
};

struct multi_check {
    const ratemap_request *requests;
    size_t count;
    struct part *parts;
    struct sync_request *sync_requests; /* one per part; NULL while Redis must not be asked */
    ratemap_decision *each;
    ratemap_decision chosen;
    size_t chosen_at; /* `count` until a decision is chosen */
    int64_t delay_ns;
};

/* Returns a status, which may be RATEMAP_PENDING. An error becomes the chosen decision. */
int multi_check_run_part(struct multi_check *multi, size_t index, enum action action,
                         ratemap_decision *decision);

/* Cancels the outstanding sync requests and undoes every charge. */
void multi_check_roll_back(const struct multi_check *multi);

/* The chosen decision is the most restrictive one that was considered since the last restart. */
void multi_check_restart(struct multi_check *multi);
void multi_check_consider(struct multi_check *multi, size_t index,
                          const ratemap_decision *decision);

/* Updates the counters and completes the decisions. */
void multi_check_finish(struct multi_check *multi, int status);

/* Copies the chosen decision to `out`, and any error to all of `each`. Either may be NULL. */
void multi_check_report(const struct multi_check *multi, int status, ratemap_decision *out,
                        ratemap_decision *each);
