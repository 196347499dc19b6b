/* The sockets of the --envoy listener, and the bound on their memory. */
#include "serve/grpc/grpc_server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "serve/grpc/session.h"

/* Of all a worker's connections. Above it, the one that has the most is closed. */
#define MEMORY_MIB_MAX 128

/* One read or write. It is small enough that a busy connection does not hold up the others. */
#define BATCH_BYTES 32768

/* A frame is at most 16 KiB, as we never ask for more. */
#define FRAME_BYTES_MAX 32768

struct connection {
    struct session session;
    struct grpc_server *owner;
    int fd;
    struct event *readable, *writable;

    /* What the socket has not taken yet. Until it has, nothing more is read. */
    uint8_t *unsent;
    size_t unsent_length;
    int blocked_seconds;
    LIST_ENTRY(connection) link;
};

struct grpc_server {
    struct server *server;
    struct evconnlistener *listener;
    struct event *ticker;
    int idle_seconds;
    size_t memory;
    bool has_logged_memory;
    LIST_HEAD(, connection) connections;
};

const bool grpc_is_supported = true;

static void close_connection(struct connection *connection)
{
    session_end(&connection->session);
    account_free(&connection->session.channel.account, connection->unsent);
    free_event(connection->readable);
    free_event(connection->writable);
    close(connection->fd);
    LIST_REMOVE(connection, link);
    free(connection);
}

/* Keeps what the socket does not take. `bytes` may be `unsent`. Returns false on failure. */
static bool send_bytes(struct connection *connection, const uint8_t *bytes, size_t length)
{
    struct account *account = &connection->session.channel.account;
    ssize_t result = length > 0 ? send(connection->fd, bytes, length, MSG_NOSIGNAL) : 0;

    if (result < 0 && errno != EAGAIN && errno != EINTR)
        return false;

    size_t sent = result > 0 ? (size_t)result : 0;
    uint8_t *rest = sent < length ? account_resize(account, NULL, length - sent) : NULL;
    if (rest)
        memcpy(rest, bytes + sent, length - sent);
    account_free(account, connection->unsent);
    connection->unsent = rest;
    connection->unsent_length = rest ? length - sent : 0;
    return rest || sent == length;
}

/* Returns the length of the frames that it has collected, or -1. */
static ssize_t collect_frames(nghttp2_session *http2, uint8_t batch[BATCH_BYTES + FRAME_BYTES_MAX])
{
    ssize_t length = 0, more = 1;

    for (const uint8_t *frame; length < BATCH_BYTES && more > 0; length += more) {
        more = nghttp2_session_mem_send(http2, &frame);
        if (more < 0 || more > FRAME_BYTES_MAX)
            return -1;
        if (more > 0)
            memcpy(batch + length, frame, (size_t)more);
    }
    return length;
}

/* Returns false if the connection has ended. */
static bool send_frames(struct connection *connection)
{
    static uint8_t batch[BATCH_BYTES + FRAME_BYTES_MAX];
    nghttp2_session *http2 = connection->session.channel.http2;
    bool ok = send_bytes(connection, connection->unsent, connection->unsent_length);

    for (ssize_t length = BATCH_BYTES; ok && !connection->unsent && length >= BATCH_BYTES;) {
        length = collect_frames(http2, batch);
        ok = length >= 0 && send_bytes(connection, batch, (size_t)length);
    }
    return ok && (connection->unsent || nghttp2_session_want_read(http2) ||
                  nghttp2_session_want_write(http2));
}

/* May close the connection. */
static void flush(struct connection *connection)
{
    bool was_blocked = connection->unsent, ok = send_frames(connection);
    bool is_blocked = connection->unsent;

    if (ok && is_blocked != was_blocked) {
        connection->blocked_seconds = 0;
        ok = event_del(is_blocked ? connection->readable : connection->writable) == 0 &&
             event_add(is_blocked ? connection->writable : connection->readable, NULL) == 0;
    }
    if (!ok)
        close_connection(connection);
}

static void close_largest(struct grpc_server *self)
{
    struct connection *largest = LIST_FIRST(&self->connections);

    for (struct connection *each = largest; each; each = LIST_NEXT(each, link)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): closing removes a connection from the list */
        if (each->session.channel.account.bytes >= largest->session.channel.account.bytes)
            largest = each;
    }
    if (!self->has_logged_memory)
        print_error(
            "worker %d: the gRPC connections use more than %d MiB, so the largest are closed",
            self->server->number, MEMORY_MIB_MAX);
    self->has_logged_memory = true;
    nghttp2_session_terminate_session(largest->session.channel.http2, NGHTTP2_ENHANCE_YOUR_CALM);
    send_frames(largest);
    close_connection(largest);
}

static void limit_memory(struct grpc_server *self)
{
    while (self->memory > (size_t)MEMORY_MIB_MAX << 20 && !LIST_EMPTY(&self->connections))
        close_largest(self);
}

static void on_readable(evutil_socket_t fd, short events, void *argument)
{
    static uint8_t batch[BATCH_BYTES];
    struct connection *connection = argument;
    struct grpc_server *self = connection->owner;
    ssize_t length = recv(fd, batch, sizeof batch, 0);

    (void)events;
    if (length > 0) {
        session_receive(&connection->session, batch, (size_t)length);
        flush(connection);
        limit_memory(self);
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_connection(connection);
    }
}

static void on_writable(evutil_socket_t fd, short events, void *connection)
{
    (void)fd, (void)events;
    flush(connection);
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct grpc_server *self = argument;

    (void)fd, (void)events;
    for (struct connection *each = LIST_FIRST(&self->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        session_tick(&each->session, self->idle_seconds);
        if (each->unsent && each->blocked_seconds++ >= self->idle_seconds)
            close_connection(each);
        else
            flush(each);
    }
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int address_length, void *argument)
{
    struct grpc_server *self = argument;
    struct event_base *base = self->server->base;
    struct connection *connection = calloc(1, sizeof *connection);

    (void)listener, (void)address, (void)address_length;
    if (!connection) {
        close(fd);
        return;
    }
    connection->owner = self;
    connection->fd = fd;
    connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, connection);
    connection->session.channel = (struct channel){self->server, .account.total = &self->memory,
                                                   .flush = connection->writable};
    LIST_INSERT_HEAD(&self->connections, connection, link);
    if (connection->readable && connection->writable && session_start(&connection->session) &&
        event_add(connection->readable, NULL) == 0)
        flush(connection);
    else
        close_connection(connection);
    limit_memory(self);
}

struct grpc_server *grpc_server_new(struct server *server, int socket, int idle_seconds)
{
    struct grpc_server *self = malloc(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct grpc_server){
        server,
        evconnlistener_new(server->base, on_accept, self,
                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, socket),
        event_new(server->base, -1, EV_PERSIST, on_tick, self), .idle_seconds = idle_seconds};
    if (self->listener && self->ticker &&
        event_add(self->ticker, &(struct timeval){.tv_sec = 1}) == 0)
        return self;
    grpc_server_free(self);
    return NULL;
}

struct evconnlistener *grpc_server_listener(const struct grpc_server *self)
{
    return self->listener;
}

static void stop_accepting(struct grpc_server *self)
{
    if (self->listener)
        evconnlistener_free(self->listener);
    self->listener = NULL;
}

void grpc_server_stop(struct grpc_server *self)
{
    stop_accepting(self);
    for (struct connection *each = LIST_FIRST(&self->connections), *next; each; each = next) {
        nghttp2_session *http2 = each->session.channel.http2;

        next = LIST_NEXT(each, link);
        nghttp2_submit_goaway(http2, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2), NGHTTP2_NO_ERROR,
                              NULL, 0);
        flush(each);
    }
}

void grpc_server_free(struct grpc_server *self)
{
    for (struct connection *each = LIST_FIRST(&self->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        close_connection(each);
    }
    stop_accepting(self);
    free_event(self->ticker);
    free(self);
}
