#include "serve/waiting.h"

#include <stdlib.h>

bool check_must_wait(const ratemap_worker_check *check)
{
    return check &&
           (check->outcome == RATEMAP_OUTCOME_PENDING || check->outcome == RATEMAP_OUTCOME_DELAYED);
}

void check_end(ratemap_worker_check *check, bool was_answered)
{
    ratemap_worker_end(check, was_answered ? RATEMAP_END_KEEP_PERMITS : 0);
    free(check);
}

static void set_timer(struct waiting *waiting)
{
    int64_t wait_us = waiting->check->wait_ns / 1000 + (waiting->check->wait_ns % 1000 > 0);
    struct timeval wait = {wait_us / 1000000, wait_us % 1000000};

    if (!waiting->timer || evtimer_add(waiting->timer, &wait) != 0)
        waiting->answer(waiting, "cannot set a timer");
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct waiting *waiting = argument;
    ratemap_worker_check *check = waiting->check;
    bool was_pending = check->outcome == RATEMAP_OUTCOME_PENDING;

    (void)fd, (void)events;
    ratemap_worker_poll(check, waiting->logs_failures ? NULL : &(ratemap_error){0});
    if (was_pending && check_must_wait(check))
        set_timer(waiting);
    else
        waiting->answer(waiting, NULL);
}

void waiting_start(struct waiting *waiting)
{
    LIST_INSERT_HEAD(&waiting->server->waiting, waiting, link);
    waiting->ref = ratemap_worker_ref_retain(waiting->server->ref);
    waiting->timer = evtimer_new(waiting->server->base, on_timer, waiting);
    set_timer(waiting);
}

void waiting_end(struct waiting *waiting, bool was_answered)
{
    LIST_REMOVE(waiting, link);
    free_event(waiting->timer);
    check_end(waiting->check, was_answered);
    waiting->check = NULL;
    ratemap_worker_ref_release(waiting->ref);
}

void waiting_abort_all(struct server *server)
{
    for (struct waiting *waiting = LIST_FIRST(&server->waiting), *next; waiting; waiting = next) {
        next = LIST_NEXT(waiting, link);
        waiting->answer(waiting, "the server is stopping");
    }
}
