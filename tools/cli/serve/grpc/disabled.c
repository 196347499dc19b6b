/* Takes the place of this folder in a build without nghttp2 or protobuf-c. */
#include "serve/grpc/grpc_server.h"

const bool grpc_is_supported = false;

struct grpc_server *grpc_server_new(struct server *server, int socket, int idle_seconds)
{
    (void)server, (void)socket, (void)idle_seconds;
    return NULL;
}

struct evconnlistener *grpc_server_listener(const struct grpc_server *self)
{
    (void)self;
    return NULL;
}

void grpc_server_stop(struct grpc_server *self)
{
    (void)self;
}

void grpc_server_free(struct grpc_server *self)
{
    (void)self;
}
