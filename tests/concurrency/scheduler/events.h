/* Extracts from a history the events that concern one key. */
#pragma once

#include "concurrency/scheduler/history.h"

#define EVENTS_MAX 64

enum certainty {
    ANSWERED, /* it happened, and `answer` is what the caller was told */
    POSSIBLE, /* it may have happened */

    /* For a denied or killed BOTH: a charge that may have been made, and then its undo. */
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
    int permit; /* the number of the call that issued the permit */
    int first_instant;
    int last_instant;
    int64_t may_meet_refund; /* an answered write that spans a clock step and overlaps a refund */
    struct answer {
        int64_t status;
        int64_t reason;
        double limit, remaining, debt;
        int64_t retry_after_ns, reset_after_ns, delay_ns, more_after_ns;
    } answer;
};

struct events {
    int count;

    /* An undo after a clock step takes back only what is certainly its own. The key may then have
     * more usage than the model, so only admissions can be compared with the model. */
    bool has_late_undo;
    struct event list[EVENTS_MAX];
};

struct answer answer_of(const ratemap_decision *decision);

void events_for_key(const struct scenario *scenario, const struct history *history, int key,
                    struct events *events);
