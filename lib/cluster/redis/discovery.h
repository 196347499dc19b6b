/* Asks where the servers are: the sentinels, or a cluster's nodes, one after another until one
 * answers. It has a connection of its own, so that it never waits behind calls or holds them up. */
#pragma once

#include "cluster/redis/client.h"
#include "cluster/redis/connection.h"

enum scout_state { SCOUT_RESTING, SCOUT_CONNECTING, SCOUT_ASKING };

struct scout {
    enum scout_state state;
    struct connection connection;
    struct redis_address address;
    size_t source;   /* the URL's addresses come first, and then the known nodes */
    size_t misses;   /* sources that have failed in this round */
    unsigned rounds; /* in a row, in which all have */
    bool is_doubted;
    bool is_hurried;
    uint64_t asked_ns;
    uint64_t due_ns; /* to ask, or to give up on the answer */
    uint64_t noted[REDIS_ADDRESSES_MAX];
};

void scout_start(struct redis_client *client);

/* Has it ask again soon. */
void scout_hurry(struct redis_client *client);

/* The same, and another source, as the last one's answer led to a server that fails. */
void scout_doubt(struct redis_client *client);

/* As for a node. */
void scout_tend(struct redis_client *client);
void scout_receive(struct redis_client *client);
void scout_expire(struct redis_client *client, uint64_t polled_ns);
