/* What the reference model makes of one event. */
#pragma once

#include "concurrency/scheduler/events.h"
#include "support/model.h"

struct puzzle {
    const struct scenario *scenario;
    const int64_t *instants;
    struct events events;
};

struct model_limit reference_limit(const struct version *version);

struct answer reference_run(const struct puzzle *puzzle, const struct event *event,
                            struct model *model, int64_t now);

/* Whether the model's answer fits what is known of the event. */
bool reference_explains(const struct puzzle *puzzle, const struct event *event,
                        const struct answer *answer);

/* Whether the event has made the newest entry of a log, or the newest permit. */
bool reference_awaits_stamp(const struct event *event, const struct model *before,
                            const struct model *after);
