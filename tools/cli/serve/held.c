/* libevent does not read from a connection while its request is unanswered, so it never frees one
 * under us, and a hang-up is ours to notice.
 */
#include "serve/held.h"

#include <errno.h>
#include <event2/bufferevent.h>

#include "number.h"
#include "serve/reply.h"

void held_end(struct held *held)
{
    LIST_REMOVE(held, link);
    free_event(held->timer);
    free_event(held->watch);
}

static void refuse(struct held *held, const char *why)
{
    struct worker *worker = held->worker;
    struct evhttp_request *request = held->request;

    held_end(held);
    held->abandon(held);
    reply_error(worker, request, HTTP_SERVUNAVAIL, why);
}

static void notice_time(evutil_socket_t fd, short events, void *argument)
{
    struct held *held = argument;

    (void)fd, (void)events;
    held->fall_due(held);
}

/* EV_CLOSED would not do: libevent spins on it when a connection is reset. A client that has sent
 * its next request is watched no further. */
static void notice_hang_up(evutil_socket_t fd, short events, void *argument)
{
    struct held *held = argument;
    struct evhttp_connection *connection = evhttp_request_get_connection(held->request);
    char next;
    ssize_t got = recv(fd, &next, 1, MSG_PEEK);

    (void)events;
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        held_end(held);
        held->abandon(held);
        evhttp_connection_free(connection);
    }
}

void held_wait(struct held *held, int64_t wait_ns)
{
    int64_t wait_us = ns_to_units(wait_ns, 1000);
    struct timeval wait = {wait_us / 1000000, wait_us % 1000000};

    if (evtimer_add(held->timer, &wait) != 0)
        refuse(held, "cannot set a timer");
}

void held_start(struct held *held, int64_t wait_ns)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(held->request);
    evutil_socket_t fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));

    LIST_INSERT_HEAD(&held->worker->held, held, link);
    held->timer = evtimer_new(held->worker->base, notice_time, held);
    held->watch = event_new(held->worker->base, fd, EV_READ, notice_hang_up, held);
    if (held->timer && held->watch && event_add(held->watch, NULL) == 0)
        held_wait(held, wait_ns);
    else
        refuse(held, "cannot set a timer");
}

void held_refuse_all(struct worker *worker)
{
    for (struct held *held = LIST_FIRST(&worker->held), *next; held; held = next) {
        next = LIST_NEXT(held, link);
        refuse(held, "the server is stopping");
    }
}
