/* Finds the servers by querying the sentinels or the cluster nodes in turn until one answers. It
 * has its own connection, so queries and calls never delay each other. */
#pragma once

#include "cluster/redis/topology.h"

enum discovery_state { DISCOVERY_IDLE, DISCOVERY_CONNECTING, DISCOVERY_QUERYING };

struct discovery {
    struct client_context *context;
    struct topology *topology; /* updated from each answer */
    enum discovery_state state;
    struct connection connection;
    struct redis_address address;
    size_t source;          /* whom to query: the URL's addresses, then the known nodes */
    size_t failed_sources;  /* in this round */
    unsigned failed_rounds; /* consecutive rounds in which every source failed */
    bool is_source_suspected;
    bool is_urgent;
    uint64_t queried_ns;
    uint64_t due_ns; /* when to query, or when the query times out */
    uint64_t logged_fault[REDIS_ADDRESSES_MAX];
};

void discovery_init(struct discovery *discovery, struct topology *topology);

/* Schedules the next query early. */
void discovery_refresh_soon(struct discovery *discovery);

/* Also switches to another source, because the last answer named a server that is failing. */
void discovery_suspect(struct discovery *discovery);

/* These work like their counterparts in node.h. */
void discovery_prepare_poll(struct discovery *discovery);
void discovery_receive(struct discovery *discovery);
void discovery_expire(struct discovery *discovery, uint64_t polled_ns);
