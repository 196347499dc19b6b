/* A check whose answer waits for Redis, a permit or a delay. */
#pragma once

#include "serve/server.h"

/* The first member of a protocol's own state, which sets the first four fields. */
struct waiting {
    struct server *server;
    ratemap_worker_check *check;
    bool logs_failures;

    /* Answers the client, and calls waiting_end. `failure` is NULL if the check is complete. */
    void (*answer)(struct waiting *waiting, const char *failure);

    ratemap_worker_ref *ref; /* keeps the check's region open if the worker moves to another */
    struct event *timer;
    LIST_ENTRY(waiting) link;
};

/* `check` may be NULL. */
bool check_must_wait(const ratemap_worker_check *check);

/* Frees the check too. An answered client keeps its permits, until it releases them through the
 * admin listener or they expire. */
void check_end(ratemap_worker_check *check, bool was_answered);

/* If it cannot wait, it calls `answer` at once. */
void waiting_start(struct waiting *waiting);

/* Also ends the check. */
void waiting_end(struct waiting *waiting, bool was_answered);

/* Answers all with a failure, because admitting them early would exceed the limit. */
void waiting_abort_all(struct server *server);
