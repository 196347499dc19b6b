/* Which node has which keys. Outside a cluster there is one slot, and it holds every key. */
#pragma once

#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/node.h"

#define NODES_MAX 1024

struct topology {
    struct client_context *context;
    struct node_callbacks callbacks; /* given to every node */
    enum redis_health health;
    bool awaits_discovery; /* the scout has not yet had its first answer, or given up on it */
    unsigned slot_count;

    /* Calls that wait for that answer, or that were told to try again. */
    struct call_queue deferred;

    size_t node_count;
    struct node *nodes[NODES_MAX];
    struct node *owners[CLUSTER_SLOTS]; /* NULL where none is known */
};

bool topology_init(struct topology *topology, struct client_context *context,
                   struct node_callbacks callbacks);

/* Ends every call as lost. */
void topology_close(struct topology *topology);

/* Makes the node if need be, and keeps it for a while even with no slot. NULL if there is no room.
 */
struct node *topology_node_at(struct topology *topology, const struct redis_address *address);

/* `owner` may be NULL. Call topology_update_health after the last change. */
void topology_assign(struct topology *topology, unsigned first, unsigned last, struct node *owner);

/* Whether every slot has a known owner. */
bool topology_is_complete(const struct topology *topology);

/* Gives the node's probe a key in one of the node's slots, or an empty key if it has none. */
void topology_choose_probe_key(const struct topology *topology, struct node *node);

/* Works out the health, and notes a change. */
void topology_update_health(struct topology *topology);

/* Sends or loses the calls that waited for the scout. */
void topology_stop_waiting(struct topology *topology);

/* False if the call's key cannot be reached. */
bool topology_send(struct topology *topology, struct redis_call *call);

/* Sends the call a little later. */
void topology_defer(struct topology *topology, struct redis_call *call);

/* Deals with parked calls that are due, and frees the nodes that have no more use. */
void topology_expire(struct topology *topology, uint64_t polled_ns);

uint64_t topology_due_ns(const struct topology *topology);
