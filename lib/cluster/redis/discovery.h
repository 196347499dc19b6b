/* Asks where the servers are: the sentinels, or a cluster's nodes, one after another until one
 * answers. It has a connection of its own, so that it never waits behind calls or holds them up. */
#pragma once

#include "cluster/redis/topology.h"

enum discovery_state { DISCOVERY_IDLE, DISCOVERY_CONNECTING, DISCOVERY_QUERYING };

struct discovery {
    struct client_context *context;
    struct topology *topology; /* which it updates */
    enum discovery_state state;
    struct connection connection;
    struct redis_address address;
    size_t source;          /* the URL's addresses come first, and then the known nodes */
    size_t failed_sources;  /* sources that have failed in this round */
    unsigned failed_rounds; /* in a row, in which all have */
    bool is_source_suspected;
    bool is_urgent;
    uint64_t queried_ns;
    uint64_t due_ns; /* to ask, or to give up on the answer */
    uint64_t logged_fault[REDIS_ADDRESSES_MAX];
};

void discovery_init(struct discovery *discovery, struct topology *topology);

/* Has it ask again soon. */
void discovery_refresh_soon(struct discovery *discovery);

/* The same, and another source, as the last one's answer led to a server that fails. */
void discovery_suspect(struct discovery *discovery);

/* As for a node. */
void discovery_prepare_poll(struct discovery *discovery);
void discovery_receive(struct discovery *discovery);
void discovery_expire(struct discovery *discovery, uint64_t polled_ns);
