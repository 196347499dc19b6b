/* The Redis Cluster protocol: hash slots, the CLUSTER SLOTS reply, and redirects. */
#pragma once

#include "cluster/redis/reply_reader.h"
#include "config/redis_url.h"

#define CLUSTER_SLOTS 16384

/* The key must contain no braces, because hash tags are not implemented. */
unsigned cluster_slot(const char *key);

/* Whether the reply is a well-formed answer to CLUSTER SLOTS. */
bool cluster_is_slot_map(const redisReply *reply);

struct slot_range {
    unsigned first, last;
    struct redis_address primary;
};

/* Reads one entry of a valid slot map. False if its primary has no usable address: a node that does
 * not know its own host name reports "?". */
bool cluster_read_range(const redisReply *entry, const struct redis_address *sender,
                        struct slot_range *range);

struct redirect {
    bool is_moved; /* MOVED rather than ASK */
    unsigned slot;
    struct redis_address address;
};

/* False unless the reply is a well-formed MOVED or ASK. */
bool cluster_read_redirect(const redisReply *reply, const struct redis_address *sender,
                           struct redirect *redirect);
