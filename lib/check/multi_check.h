/* What all.c and affair.c share of a check over several policies. */
#pragma once

#include "check/call.h"

/* What is kept of a request; the rest is read again from the caller's. */
struct part {
    size_t leader; /* the first with this policy and key, which stands for them all */
    uint64_t fingerprint;
    struct receipt receipt;
    struct check_result outcome;
};

struct multi_check {
    const ratemap_request *requests;
    size_t count;
    struct part *parts;
    struct sync_request *sync_requests; /* one for each part; NULL while Redis is not to be asked */
    ratemap_decision *each;
    ratemap_decision chosen;
    size_t chosen_at; /* `count` until there is one */
    int64_t delay_ns;
};

/* Returns a status, which may be RATEMAP_PENDING. After an error, that is the chosen decision. */
int multi_check_run_part(struct multi_check *multi, size_t index, enum action action,
                         ratemap_decision *decision);

void multi_check_undo_part(const struct multi_check *multi, size_t index);

/* Chooses among the decisions since the last restart. */
void multi_check_restart(struct multi_check *multi);
void multi_check_consider(struct multi_check *multi, size_t index,
                          const ratemap_decision *decision);

/* Counts the parts, and completes the decisions. */
void multi_check_finish(struct multi_check *multi, int status);
