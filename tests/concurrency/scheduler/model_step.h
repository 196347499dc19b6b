/* Applies one event to the reference model. */
#pragma once

#include "concurrency/scheduler/events.h"
#include "support/reference_model.h"

struct problem {
    const struct scenario *scenario;
    const int64_t *instants;
    struct events events;
};

struct model_limit reference_limit(const struct version *version);

struct answer reference_run(const struct problem *problem, const struct event *event,
                            struct model *model, int64_t now);

/* Whether the model's answer fits what is known of the event. */
bool reference_explains(const struct problem *problem, const struct event *event,
                        const struct answer *answer);

/* Whether the event has created the newest log entry or permit. */
bool reference_awaits_stamp(const struct event *event, const struct model *before,
                            const struct model *after);
