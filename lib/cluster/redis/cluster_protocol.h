/* What is particular to Redis Cluster: slots, their map, and redirects. */
#pragma once

#include "cluster/redis/topology.h"

/* The key must have no braces. */
unsigned cluster_slot(const char *key);

/* Gives the node's probe a key that is in one of its slots; or an empty one, if it has no slot. */
void cluster_name_probe(struct node *node);

/* The scout's question. If learning fails, the scout's connection has a fault. */
void cluster_ask(struct redis_client *client);
bool cluster_learn(struct redis_client *client, const redisReply *reply);

/* Whether every slot has a known owner. */
bool cluster_is_covered(const struct topology *topology);

struct redirect {
    bool is_lasting; /* MOVED, not ASK */
    unsigned slot;
    struct redis_address address;
};

/* False unless the reply is a well-formed MOVED or ASK. */
bool cluster_read_redirect(const redisReply *reply, const struct redis_address *sender,
                           struct redirect *redirect);
