/* A worker's event loop: accepting connections, and shutting down gracefully. */
#include <errno.h>
#include <event2/listener.h>
#include <string.h>

#include "serve/grpc/grpc_server.h"
#include "serve/waiting.h"

/* The longest key, percent-encoded, takes 12 KiB of the request line. */
#define HEADER_BYTES_MAX 32768
#define BODY_BYTES_MAX   65536

#define TICKS_PER_SECOND 20

/* This is global because libevent passes no user argument to the listener's error callback. */
static struct event *resume_timer;

static void resume_accepting(evutil_socket_t fd, short events, void *argument)
{
    struct server *server = argument;

    (void)fd, (void)events;
    if (server->listener)
        evconnlistener_enable(evhttp_bound_socket_get_listener(server->listener));
    if (server->grpc && !server->is_stopping)
        evconnlistener_enable(grpc_server_listener(server->grpc));
}

/* Without free descriptors the socket stays readable, and the loop would spin. */
static void pause_accepting(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    print_error("cannot accept a connection: %s; pausing for a second", strerror(errno));
    evconnlistener_disable(listener);
    evtimer_add(resume_timer, &(struct timeval){.tv_sec = 1});
}

static void begin_stopping(evutil_socket_t number, short events, void *argument)
{
    struct server *server = argument;

    (void)number, (void)events;
    server->is_stopping = true;
    event_base_loopbreak(server->base);
}

static void run_for_a_tick(struct server *server)
{
    event_base_loopexit(server->base, &(struct timeval){.tv_usec = 1000000 / TICKS_PER_SECOND});
    event_base_dispatch(server->base);
}

/* Each tick lets queued responses reach their sockets. */
static void drain(struct server *server)
{
    evhttp_del_accept_socket(server->http, server->listener);
    server->listener = NULL;
    if (server->grpc)
        grpc_server_stop(server->grpc);
    run_for_a_tick(server);
    for (int i = 0; i < WORKER_GRACE_SECONDS * TICKS_PER_SECOND && !LIST_EMPTY(&server->waiting);
         i++)
        run_for_a_tick(server);
    waiting_abort_all(server);
    run_for_a_tick(server);
    waiting_abort_all(server);
}

static bool start_http(struct server *server, int socket, int idle_seconds)
{
    evhttp_set_gencb(server->http, server->is_admin ? handle_admin_request : handle_request,
                     server);
    set_deadlines(server->http, idle_seconds);
    evhttp_set_max_headers_size(server->http, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(server->http, BODY_BYTES_MAX);
    evhttp_set_allowed_methods(server->http, server->is_admin ? USUAL_METHODS : UINT16_MAX);

    server->listener = evhttp_accept_socket_with_handle(server->http, socket);
    if (server->listener)
        evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(server->listener),
                                    pause_accepting);
    return server->listener != NULL;
}

static bool start_grpc(struct server *server, int socket, int idle_seconds)
{
    server->grpc = grpc_server_new(server, socket, idle_seconds);
    if (server->grpc)
        evconnlistener_set_error_cb(grpc_server_listener(server->grpc), pause_accepting);
    return server->grpc != NULL;
}

bool event_loop_run(struct server *server, int socket, int grpc_socket, int idle_seconds)
{
    struct event_config *config = event_config_new();
    if (!config)
        return print_error("worker %d: out of memory", server->number);

    /* The default timer is coarse, and could end a delay early. */
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    server->base = event_base_new_with_config(config);
    event_config_free(config);
    if (!server->base)
        return print_error("worker %d cannot create its event loop", server->number);

    struct event *terminate = evsignal_new(server->base, SIGTERM, begin_stopping, server);
    struct event *interrupt = evsignal_new(server->base, SIGINT, begin_stopping, server);
    resume_timer = evtimer_new(server->base, resume_accepting, server);
    server->http = evhttp_new(server->base);
    bool ok = terminate && interrupt && resume_timer && server->http &&
              evsignal_add(terminate, NULL) == 0 && evsignal_add(interrupt, NULL) == 0 &&
              start_http(server, socket, idle_seconds) &&
              (grpc_socket < 0 || start_grpc(server, grpc_socket, idle_seconds));
    if (ok) {
        sigprocmask(SIG_UNBLOCK, server->stop_signals, NULL);
        ok = event_base_dispatch(server->base) == 0;
        drain(server);
    }
    if (!ok)
        print_error("worker %d cannot run its event loop: %s", server->number, strerror(errno));
    free_event(resume_timer);
    free_event(interrupt);
    free_event(terminate);
    if (server->grpc)
        grpc_server_free(server->grpc);
    if (server->http)
        evhttp_free(server->http);
    event_base_free(server->base);
    return ok;
}
