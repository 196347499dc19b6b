/* Checks an HTTP request with the worker layer, and waits for Redis or a delay before replying. */
#include <assert.h>
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <stdlib.h>
#include <string.h>

#include "header_name.h"
#include "serve/waiting.h"

struct waiting_request {
    struct waiting waiting;
    struct evhttp_request *request;
    const struct handler *handler;
    struct event *hang_up;
};

/* The cursor points to the line that was returned last. */
static bool next_header(void *headers, const char *name, size_t *cursor, ratemap_text *value)
{
    struct evkeyval *line = TAILQ_FIRST((struct evkeyvalq *)headers), *last;

    static_assert(sizeof(struct evkeyval *) == sizeof *cursor, "a cursor holds a pointer");
    memcpy(&last, cursor, sizeof *cursor);
    for (line = last ? TAILQ_NEXT(last, next) : line; line; line = TAILQ_NEXT(line, next)) {
        if (header_is_named(text_of(line->key), name)) {
            memcpy(cursor, &line, sizeof *cursor);
            *value = text_of(line->value);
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

static void stop_waiting(struct waiting_request *self, bool was_answered)
{
    free_event(self->hang_up);
    waiting_end(&self->waiting, was_answered);
    free(self);
}

static void answer(struct waiting *waiting, const char *failure)
{
    struct waiting_request *self = (struct waiting_request *)waiting;

    if (failure)
        reply_error(waiting->server, self->request, HTTP_SERVUNAVAIL, failure);
    else
        self->handler->reply(waiting->server, self->request, waiting->check);
    stop_waiting(self, !failure);
}

/* libevent neither reads nor frees a connection while its request is unanswered, so a hang-up must
 * be detected here. EV_CLOSED is no use: libevent spins on it after a reset. A client that has sent
 * its next request is not watched any longer. */
static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    struct waiting_request *self = argument;
    struct evhttp_connection *connection = evhttp_request_get_connection(self->request);
    ssize_t received = recv(fd, &(char){0}, 1, MSG_PEEK);

    (void)events;
    if (received == 0 || (received < 0 && errno != EAGAIN)) {
        stop_waiting(self, false);
        evhttp_connection_free(connection);
    }
}

/* Returns false if memory runs out. */
static bool start_waiting(struct server *server, struct evhttp_request *request,
                          ratemap_worker_check *check, const struct handler *handler)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    evutil_socket_t fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));
    struct waiting_request *self = malloc(sizeof *self);
    struct event *hang_up = event_new(server->base, fd, EV_READ, on_readable, self);

    if (!self || !hang_up || event_add(hang_up, NULL) != 0) {
        free_event(hang_up);
        free(self);
        return false;
    }
    *self = (struct waiting_request){
        {server, check, handler->logs_failures, .answer = answer}, request, handler, hang_up};
    waiting_start(&self->waiting);
    return true;
}

void request_check(struct server *server, struct evhttp_request *request,
                   const ratemap_worker_request *terms, const struct handler *handler)
{
    ratemap_worker_check *check;
    ratemap_error unlogged;
    int status = ratemap_worker_begin(server->limiter, terms, &check,
                                      handler->logs_failures ? NULL : &unlogged);

    if (status >= 0 && !check_must_wait(check)) {
        handler->reply(server, request, check);
        check_end(check, true);
    } else if (status < 0 || !start_waiting(server, request, check, handler)) {
        reply_error(server, request, HTTP_SERVUNAVAIL, "out of memory");
        check_end(check, false);
    }
}
