/* One process of the server: an event loop on one listening socket. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <ratemap.h>
#include <sys/queue.h>

/* How long held requests get to be answered once the worker is told to stop. */
#define WORKER_GRACE_SECONDS 3

struct worker {
    ratemap *map;
    int number;
    bool is_stopping;
    int last_failure; /* the error that was last logged */
    struct event_base *base;
    struct evhttp *http;
    struct evhttp_bound_socket *listener;
    LIST_HEAD(, held) held;
};

static inline void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

/* Expects SIGTERM and SIGINT blocked, so that none is lost before the loop is ready. Returns the
 * process's exit status. */
int worker_run(ratemap *map, int socket, int number, int idle_seconds);
