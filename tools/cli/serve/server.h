/* One worker process of the server: its event loop, requests and replies. */
#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <sys/queue.h>

#include "json.h"
#include "output.h"
#include "text_of.h"

/* How long waiting requests get to finish after the worker is told to stop. */
#define WORKER_GRACE_SECONDS 3

#define USUAL_METHODS                                                                              \
    (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST | EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH |      \
     EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS)

#define MASTER 0

/* The master sets the first six fields, and each worker inherits them. */
struct server {
    ratemap_worker *limiter;
    ratemap_worker_ref *ref;      /* NULL while the region is destroyed */
    int number;                   /* of the worker, or MASTER */
    const sigset_t *stop_signals; /* blocked until the loop is ready, so that none is lost */
    const char *loopback_name;    /* the host of --admin, if that is a loopback address */
    bool is_admin;
    bool is_stopping;
    bool has_logged_proxy;  /* that /auth has a proxy that is not trusted */
    bool has_logged_host;   /* that /auth may not know the client's Host */
    unsigned logged_fields; /* of a descriptor, that are not supported */
    struct event_base *base;
    struct evhttp *http;
    struct evhttp_bound_socket *listener;
    struct grpc_server *grpc; /* NULL without --envoy */
    LIST_HEAD(, waiting) waiting;
};

static inline void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

/* Prints an error and returns false on failure. `server` must not move afterwards. */
bool limiter_open(struct server *server, const char *policy_file);
void limiter_close(struct server *server);

/* Prints an error on failure. Returns false if a policy needs the syncer. */
bool limiter_start_syncer(struct server *server);

/* Both update `ref` if the region has been replaced. The first is cheap. The second also notices a
 * destroyed region before a check does, and returns the result of ratemap_health. */
void limiter_refresh(struct server *server);
int limiter_check_health(struct server *server);

/* Logs a line with the worker's number. `server` is a struct server. */
void limiter_report(const char *message, void *server);

/* Limits how long a connection may be idle, send one request, or read one response. */
void set_deadlines(struct evhttp *http, int seconds);

/* Prints an error and returns false on failure. `grpc_socket` is -1 without --envoy. */
bool event_loop_run(struct server *server, int socket, int grpc_socket, int idle_seconds);

/* Both choose the endpoint by the path. `server` is a struct server. */
void handle_request(struct evhttp_request *request, void *server);
void handle_admin_request(struct evhttp_request *request, void *server);

/* Envoy's ext_authz appends its client's target to this path. */
#define AUTH_PATH "/auth"
void handle_auth(struct server *server, struct evhttp_request *request);

struct handler {
    /* `check` is NULL if no route matched. */
    void (*reply)(struct server *, struct evhttp_request *, const ratemap_worker_check *check);
    bool logs_failures;
};

/* The result has no method or target. Its header values are NUL-terminated. */
ratemap_http_request request_describe(struct evhttp_request *request);

/* Calls the handler now or later, unless the client hangs up first. */
void request_check(struct server *server, struct evhttp_request *request,
                   const ratemap_worker_request *terms, const struct handler *handler);

/* Adds the rate limit headers of `check`, which may be NULL. reply_check does that too. */
void reply_add_headers(struct evhttp_request *request, const ratemap_worker_check *check);

/* These free `body`. */
void reply_text(const struct server *server, struct evhttp_request *request, int status,
                const char *type, struct text_buffer *body);
void reply_check(const struct server *server, struct evhttp_request *request, int status,
                 const ratemap_worker_check *check, json_object *body);
void reply_error(const struct server *server, struct evhttp_request *request, int status,
                 const char *message);

/* Warns about each route that needs a body or a response. */
void warn_about_unsupported_routes(ratemap *map);
