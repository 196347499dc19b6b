#include "cluster/redis/cluster_protocol.h"

#include <stdio.h>
#include <string.h>

#include "cluster/redis/client_context.h"
#include "config/redis_url.h"

/* Enough to hit any one slot many times over. */
#define PROBE_NAMES 1000000

/* CRC-16/XMODEM, a byte at a time: its polynomial is x^16 + x^12 + x^5 + 1. */
unsigned cluster_slot(const char *key)
{
    unsigned crc = 0;

    for (; *key; key++) {
        unsigned top = (crc >> 8 ^ (unsigned char)*key) & 0xff;

        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return crc % CLUSTER_SLOTS;
}

void cluster_name_probe(struct node *node)
{
    const struct topology *topology = &node->client->topology;
    char *key = node->probe.key;

    for (unsigned tries = 0; node->slot_count > 0 && tries < PROBE_NAMES; tries++) {
        snprintf(key, sizeof node->probe.key, "%sprobe:%u", node->client->options.key_stem,
                 node->probe_number % PROBE_NAMES);
        if (topology->owners[cluster_slot(key) % topology->slot_count] == node)
            return;
        node->probe_number++;
    }
    key[0] = '\0';
}

void cluster_ask(struct redis_client *client)
{
    commands_add(&client->scout.connection.commands, "CLUSTER", "SLOTS", NULL);
}

/* An empty host means the one that sent the reply. */
static bool set_endpoint(struct redis_address *address, struct span host, uint64_t port,
                         const struct redis_address *sender)
{
    if (host.length >= 2 && host.start[0] == '[' && host.start[host.length - 1] == ']')
        host = span_tail(span_head(host, host.length - 1), 1);
    return redis_address_set(address, host.length > 0 ? host : span_of(sender->host), port);
}

static bool is_below(const redisReply *reply, long long bound)
{
    return reply->type == REDIS_REPLY_INTEGER && reply->integer >= 0 && reply->integer < bound;
}

/* [first slot, last slot, [host, port, ...], replicas...] */
static bool is_range(const redisReply *range)
{
    if (!reply_is_list(range, 3) || !reply_is_list(range->element[2], 2))
        return false;

    redisReply *const *primary = range->element[2]->element;
    return is_below(range->element[1], CLUSTER_SLOTS) &&
           is_below(range->element[0], range->element[1]->integer + 1) &&
           (primary[0]->type == REDIS_REPLY_STRING || primary[0]->type == REDIS_REPLY_NIL) &&
           is_below(primary[1], UINT16_MAX + 1);
}

static bool is_map(const redisReply *reply)
{
    long long slots = 0;

    if (!reply_is_list(reply, 0))
        return false;
    for (size_t i = 0; i < reply->elements; i++) {
        if (!is_range(reply->element[i]))
            return false;
        slots +=
            reply->element[i]->element[1]->integer - reply->element[i]->element[0]->integer + 1;
    }
    return slots <= CLUSTER_SLOTS;
}

/* A node that does not know its own name calls itself "?", and its slots get no owner. */
static void learn_range(struct redis_client *client, const redisReply *range)
{
    redisReply *const *primary = range->element[2]->element;
    struct redis_address address;

    if (set_endpoint(&address, reply_text(primary[0]), (uint64_t)primary[1]->integer,
                     &client->scout.address))
        topology_assign(&client->topology, (unsigned)range->element[0]->integer,
                        (unsigned)range->element[1]->integer, topology_node_at(client, &address));
}

bool cluster_learn(struct redis_client *client, const redisReply *reply)
{
    if (!is_map(reply))
        return connection_blame(&client->scout.connection, reply);
    if (reply->elements == 0)
        return connection_fail(&client->scout.connection, "no cluster node has any slots");
    topology_assign(&client->topology, 0, CLUSTER_SLOTS - 1, NULL);
    for (size_t i = 0; i < reply->elements; i++)
        learn_range(client, reply->element[i]);
    return true;
}

bool cluster_is_covered(const struct topology *topology)
{
    unsigned owned = 0;

    for (size_t i = 0; i < topology->node_count; i++)
        owned += topology->nodes[i]->slot_count;
    return owned == topology->slot_count;
}

/* "MOVED 3999 HOST:PORT", where an IPv6 host has colons of its own. */
bool cluster_read_redirect(const redisReply *reply, const struct redis_address *sender,
                           struct redirect *redirect)
{
    struct span rest = reply_text(reply);
    uint64_t slot, port;

    redirect->is_lasting = span_take(&rest, "moved ");
    if (reply->type != REDIS_REPLY_ERROR || (!redirect->is_lasting && !span_take(&rest, "ask ")))
        return false;

    struct span digits = span_head(rest, span_find(rest, ' '));
    struct span endpoint = span_trim(span_tail(rest, digits.length));
    const char *colon = memrchr(endpoint.start, ':', endpoint.length);
    if (!colon || !span_read_number(digits, CLUSTER_SLOTS - 1, &slot))
        return false;

    struct span host = span_head(endpoint, (size_t)(colon - endpoint.start));
    redirect->slot = (unsigned)slot;
    return span_read_number(span_tail(endpoint, host.length + 1), UINT16_MAX, &port) &&
           set_endpoint(&redirect->address, host, port, sender);
}
