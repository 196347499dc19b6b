/* Owns the nodes and routes each call to one by hash slot. Outside a cluster there is one slot. */
#pragma once

#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/node.h"

#define NODES_MAX 1024

struct topology {
    struct client_context *context;
    struct node_callbacks callbacks; /* given to every node */
    enum redis_health health;
    bool awaits_discovery; /* the first discovery has neither succeeded nor failed yet */
    unsigned slot_count;

    /* Calls that wait for the first discovery, or for a retry. */
    struct call_queue deferred;

    size_t node_count;
    struct node *nodes[NODES_MAX];
    struct node *owners[CLUSTER_SLOTS]; /* NULL if the owner is unknown */
};

bool topology_init(struct topology *topology, struct client_context *context,
                   struct node_callbacks callbacks);

/* Ends every call with REDIS_LOST. */
void topology_close(struct topology *topology);

/* Finds or creates a node, which is kept for a while even without slots. NULL if that fails. */
struct node *topology_node_at(struct topology *topology, const struct redis_address *address);

/* `owner` may be NULL. Call topology_update_health after the last change. */
void topology_assign(struct topology *topology, unsigned first, unsigned last, struct node *owner);

/* Whether every slot has a known owner. */
bool topology_is_complete(const struct topology *topology);

/* Gives the node's probe a key in one of the node's slots, or an empty key if it has none. */
void topology_choose_probe_key(const struct topology *topology, struct node *node);

/* Recomputes the health and logs any change. */
void topology_update_health(struct topology *topology);

/* Sends the calls that waited for the first discovery, or ends them with REDIS_LOST. */
void topology_stop_waiting(struct topology *topology);

/* False if the call's key is unreachable. */
bool topology_send(struct topology *topology, struct redis_call *call);

/* Sends the call after a short delay. */
void topology_defer(struct topology *topology, struct redis_call *call);

/* Sends the deferred calls that are due, and frees unused nodes. */
void topology_expire(struct topology *topology, uint64_t polled_ns);

uint64_t topology_due_ns(const struct topology *topology);
