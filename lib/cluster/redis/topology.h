/* Which node has which keys. Outside a cluster there is one slot, and it holds every key. */
#pragma once

#include "cluster/redis/node.h"

#define CLUSTER_SLOTS 16384
#define NODES_MAX     1024

struct topology {
    enum redis_health health;
    bool is_awaited; /* the scout has not yet had its first answer, or given up on it */
    unsigned slot_count;

    /* Calls that wait for that answer, or that were told to try again. */
    struct call_queue parked;

    size_t node_count;
    struct node *nodes[NODES_MAX];
    struct node *owners[CLUSTER_SLOTS]; /* NULL where none is known */
};

bool topology_start(struct redis_client *client);

/* Ends every call as lost. */
void topology_end(struct redis_client *client);

/* Makes the node if need be, and keeps it for a while even with no slot. NULL if there is no room.
 */
struct node *topology_node_at(struct redis_client *client, const struct redis_address *address);

/* `owner` may be NULL. Call topology_review after the last change. */
void topology_assign(struct topology *topology, unsigned first, unsigned last, struct node *owner);

/* Works out the health, and notes a change. */
void topology_review(struct redis_client *client);

/* Sends or loses the calls that waited for the scout. */
void topology_stop_waiting(struct redis_client *client);

/* False if the call's key cannot be reached. */
bool topology_send(struct redis_client *client, struct redis_call *call);

/* Sends the call a little later. */
void topology_park(struct redis_client *client, struct redis_call *call);

/* Deals with parked calls that are due, and frees the nodes that have no more use. */
void topology_tend(struct redis_client *client, uint64_t polled_ns);

uint64_t topology_due_ns(const struct redis_client *client);
