#include "serve/delay.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>

/* libevent does not read from a connection while its request is unanswered, so it never frees one
 * under us, and a hang-up is ours to notice. */
struct delayed {
    LIST_ENTRY(delayed) link;
    struct worker *worker;
    struct evhttp_request *request;
    struct event *timer;
    struct event *watch;
    ratemap_decision decision;
    json_object *body;
    size_t count;
    ratemap_decision each[];
};

static void release_permits(const ratemap_decision *each, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ratemap_release(each[i].policy, each[i].permit);
}

static void forget(struct delayed *delayed)
{
    LIST_REMOVE(delayed, link);
    free_event(delayed->timer);
    free_event(delayed->watch);
    json_object_put(delayed->body);
    free(delayed);
}

static void refuse(struct delayed *delayed, const char *why)
{
    release_permits(delayed->each, delayed->count);
    reply_error(delayed->worker, delayed->request, HTTP_SERVUNAVAIL, why);
    forget(delayed);
}

static int64_t sooner_by(int64_t wait_ns, int64_t passed_ns)
{
    return wait_ns > passed_ns ? wait_ns - passed_ns : 0;
}

static void fall_due(evutil_socket_t fd, short events, void *argument)
{
    struct delayed *delayed = argument;
    ratemap_decision *decision = &delayed->decision;

    (void)fd, (void)events;

    /* Headers count from the answer. */
    decision->reset_after_ns = sooner_by(decision->reset_after_ns, decision->delay_ns);
    decision->more_after_ns = sooner_by(decision->more_after_ns, decision->delay_ns);
    reply_decision(delayed->worker, delayed->request, decision, json_object_get(delayed->body));
    forget(delayed);
}

/* EV_CLOSED would not do: libevent spins on it when a connection is reset. A client that has sent
 * its next request is watched no further. */
static void notice_hang_up(evutil_socket_t fd, short events, void *argument)
{
    struct delayed *delayed = argument;
    struct evhttp_connection *connection = evhttp_request_get_connection(delayed->request);
    char next;
    ssize_t got = recv(fd, &next, 1, MSG_PEEK);

    (void)events;
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        release_permits(delayed->each, delayed->count);
        forget(delayed);
        evhttp_connection_free(connection);
    }
}

void delay_reply(struct worker *worker, struct evhttp_request *request,
                 const ratemap_decision *decision, json_object *body, const ratemap_decision *each,
                 size_t count)
{
    struct delayed *delayed = malloc(sizeof *delayed + count * sizeof *each);
    if (!delayed) {
        release_permits(each, count);
        json_object_put(body);
        reply_error(worker, request, HTTP_SERVUNAVAIL, "out of memory");
        return;
    }

    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    evutil_socket_t fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));
    int64_t delay_us = (decision->delay_ns - 1) / 1000 + 1;
    struct timeval delay = {delay_us / 1000000, delay_us % 1000000};

    *delayed = (struct delayed){
        .worker = worker, .request = request, .decision = *decision, .body = body, .count = count};
    memcpy(delayed->each, each, count * sizeof *each);
    LIST_INSERT_HEAD(&worker->delayed, delayed, link);
    delayed->timer = evtimer_new(worker->base, fall_due, delayed);
    delayed->watch = event_new(worker->base, fd, EV_READ, notice_hang_up, delayed);
    if (!delayed->timer || !delayed->watch || evtimer_add(delayed->timer, &delay) != 0 ||
        event_add(delayed->watch, NULL) != 0)
        refuse(delayed, "cannot set a timer");
}

void delay_refuse_all(struct worker *worker)
{
    for (struct delayed *delayed = LIST_FIRST(&worker->delayed), *next; delayed; delayed = next) {
        next = LIST_NEXT(delayed, link);
        refuse(delayed, "the server is stopping");
    }
}
