/* Checks a request with the worker layer, and waits for Redis or a delay before replying. */
#include <assert.h>
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <stdlib.h>
#include <string.h>

#include "header_name.h"
#include "serve/server.h"

struct waiting {
    struct server *server;
    struct evhttp_request *request;
    const struct handler *handler;
    ratemap_worker_check *check;
    ratemap_worker_ref *ref; /* keeps the check's region open if the worker moves to another */
    struct event *timer, *hang_up;
    LIST_ENTRY(waiting) link;
};

/* The cursor points to the line that was returned last. */
static bool next_header(void *headers, const char *name, size_t *cursor, ratemap_text *value)
{
    struct evkeyval *line = TAILQ_FIRST((struct evkeyvalq *)headers), *last;

    static_assert(sizeof(struct evkeyval *) == sizeof *cursor, "a cursor holds a pointer");
    memcpy(&last, cursor, sizeof *cursor);
    for (line = last ? TAILQ_NEXT(last, next) : line; line; line = TAILQ_NEXT(line, next)) {
        if (header_is_named((ratemap_text){line->key, strlen(line->key)}, name)) {
            memcpy(cursor, &line, sizeof *cursor);
            *value = (ratemap_text){line->value, strlen(line->value)};
            return true;
        }
    }
    return false;
}

ratemap_http_request request_describe(struct evhttp_request *request)
{
    return (ratemap_http_request){
        .size = sizeof(ratemap_http_request),
        .peer = evhttp_connection_get_addr(evhttp_request_get_connection(request)),
        .next_header = next_header,
        .context = evhttp_request_get_input_headers(request),
        .flags = RATEMAP_NOWAIT,
    };
}

/* An answered client releases its permits through the admin listener, or lets them expire. */
static void end_check(ratemap_worker_check *check, bool was_answered)
{
    uint64_t flags = was_answered ? RATEMAP_END_KEEP_PERMITS : 0;

    ratemap_worker_end(check, &(ratemap_worker_response){sizeof(ratemap_worker_response), flags});
    free(check);
}

static void end_waiting(struct waiting *waiting, bool was_answered)
{
    LIST_REMOVE(waiting, link);
    free_event(waiting->timer);
    free_event(waiting->hang_up);
    end_check(waiting->check, was_answered);
    ratemap_worker_ref_release(waiting->ref);
    free(waiting);
}

static void abort_waiting(struct waiting *waiting, const char *reason)
{
    reply_error(waiting->server, waiting->request, HTTP_SERVUNAVAIL, reason);
    end_waiting(waiting, false);
}

static void set_timer(struct waiting *waiting)
{
    int64_t wait_us = waiting->check->wait_ns / 1000 + (waiting->check->wait_ns % 1000 > 0);
    struct timeval wait = {wait_us / 1000000, wait_us % 1000000};

    if (evtimer_add(waiting->timer, &wait) != 0)
        abort_waiting(waiting, "cannot set a timer");
}

static bool must_wait(const ratemap_worker_check *check)
{
    return check->outcome == RATEMAP_OUTCOME_PENDING || check->outcome == RATEMAP_OUTCOME_DELAYED;
}

static void on_timer(evutil_socket_t fd, short events, void *argument)
{
    struct waiting *waiting = argument;
    ratemap_worker_check *check = waiting->check;
    bool was_pending = check->outcome == RATEMAP_OUTCOME_PENDING;

    (void)fd, (void)events;
    ratemap_worker_poll(check, waiting->handler->logs_failures ? NULL : &(ratemap_error){0});
    if (was_pending && must_wait(check)) {
        set_timer(waiting);
    } else {
        waiting->handler->reply(waiting->server, waiting->request, check);
        end_waiting(waiting, true);
    }
}

/* libevent neither reads nor frees a connection while its request is unanswered, so a hang-up must
 * be detected here. EV_CLOSED is no use: libevent spins on it after a reset. A client that has sent
 * its next request is not watched any longer. */
static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    struct waiting *waiting = argument;
    struct evhttp_connection *connection = evhttp_request_get_connection(waiting->request);
    ssize_t received = recv(fd, &(char){0}, 1, MSG_PEEK);

    (void)events;
    if (received == 0 || (received < 0 && errno != EAGAIN)) {
        end_waiting(waiting, false);
        evhttp_connection_free(connection);
    }
}

static void start_waiting(struct waiting *waiting)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(waiting->request);
    evutil_socket_t fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));

    LIST_INSERT_HEAD(&waiting->server->waiting, waiting, link);
    waiting->timer = evtimer_new(waiting->server->base, on_timer, waiting);
    waiting->hang_up = event_new(waiting->server->base, fd, EV_READ, on_readable, waiting);
    if (waiting->timer && waiting->hang_up && event_add(waiting->hang_up, NULL) == 0)
        set_timer(waiting);
    else
        abort_waiting(waiting, "cannot set a timer");
}

void request_check(struct server *server, struct evhttp_request *request,
                   const ratemap_worker_request *terms, const struct handler *handler)
{
    ratemap_worker_check *check;
    ratemap_error unlogged;
    int status = ratemap_worker_begin(server->limiter, terms, &check,
                                      handler->logs_failures ? NULL : &unlogged);
    bool waits = check && must_wait(check);
    struct waiting *waiting = waits ? malloc(sizeof *waiting) : NULL;

    if (waiting) {
        *waiting = (struct waiting){server, request, handler, check,
                                    .ref = ratemap_worker_ref_retain(server->ref)};
        start_waiting(waiting);
    } else if (waits || status < 0) {
        reply_error(server, request, HTTP_SERVUNAVAIL, "out of memory");
        end_check(check, false);
    } else {
        handler->reply(server, request, check);
        end_check(check, true);
    }
}

void request_abort_all(struct server *server)
{
    for (struct waiting *waiting = LIST_FIRST(&server->waiting), *next; waiting; waiting = next) {
        next = LIST_NEXT(waiting, link);
        abort_waiting(waiting, "the server is stopping");
    }
}
