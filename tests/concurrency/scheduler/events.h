/* A history as it bears on one key. */
#pragma once

#include "concurrency/scheduler/history.h"

#define EVENTS_MAX 64

enum certainty {
    ANSWERED, /* it happened, and `answer` is what the caller was told */
    POSSIBLE, /* it may have happened */

    /* Of a denied or killed BOTH: a charge that may have been made, and the event after it. */
    TENTATIVE,
    UNDO,
    POSSIBLE_UNDO,
};

/* No padding, so that equal lists have equal bytes. */
struct event {
    uint64_t follows; /* a bit for each event that ended before this began */
    enum verb verb;
    enum certainty certainty;
    int amount;
    int permit; /* that it gives or names: the call's number */
    int first_instant;
    int last_instant;
    int64_t may_meet_refund; /* an answered change, over which time passes, beside a refund */
    struct answer {
        int64_t status;
        int64_t reason;
        double limit, remaining, debt;
        int64_t retry_after_ns, reset_after_ns, delay_ns, more_after_ns;
    } answer;
};

struct events {
    int count;

    /* An undo that comes after time has passed takes back only what is surely its own. So the key
     * may be left with more than the model has, and only admissions can be held to the model. */
    bool has_late_undo;
    struct event list[EVENTS_MAX];
};

struct answer answer_of(const ratemap_decision *decision);

void events_for_key(const struct scenario *scenario, const struct history *history, int key,
                    struct events *events);
