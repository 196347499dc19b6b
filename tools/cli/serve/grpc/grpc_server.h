/* The --envoy listener of one worker: gRPC over cleartext HTTP/2. */
#pragma once

#include <event2/listener.h>

#include "serve/server.h"

/* False in a build without nghttp2 or protobuf-c, where nothing else here may be called. */
extern const bool grpc_is_supported;

/* Takes over the socket. Returns NULL on failure. */
struct grpc_server *grpc_server_new(struct server *server, int socket, int idle_seconds);

struct evconnlistener *grpc_server_listener(const struct grpc_server *self);

/* Accepts no more connections, and tells the clients to start no more calls. */
void grpc_server_stop(struct grpc_server *self);
void grpc_server_free(struct grpc_server *self);
