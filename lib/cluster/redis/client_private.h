/* The parts of a client, for client.c and its tests. Each part uses only those before it. */
#pragma once

#include "cluster/redis/discovery.h"

struct redis_client {
    struct client_context context;
    struct topology topology;
    struct discovery discovery;
    struct pollfd polled[1 + NODES_MAX]; /* discovery's socket, then each node's */
};
