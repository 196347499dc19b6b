#include "cluster/redis/topology.h"

#include <string.h>

#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/log.h"
#include "cluster/redis/client_context.h"

#define PARKING_NS (5 * NS_PER_MS)

/* A node that is importing its first slot is needed again and again, though it owns none. */
#define SLOTLESS_LIFE_NS (5 * NS_PER_SECOND)

bool topology_start(struct redis_client *client)
{
    struct topology *topology = &client->topology;

    topology->health = REDIS_STARTING;
    topology->slot_count = client->settings.layout == REDIS_CLUSTER ? CLUSTER_SLOTS : 1;
    topology->is_awaited = client->settings.layout != REDIS_SINGLE;
    if (topology->is_awaited)
        return true;
    topology_assign(topology, 0, 0, topology_node_at(client, &client->settings.addresses[0]));
    return topology->owners[0] != NULL;
}

static void release_parked(struct redis_client *client)
{
    struct call_queue calls = call_queue_take(&client->topology.parked);

    for (struct redis_call *call; (call = call_queue_pop(&calls));) {
        if (!topology_send(client, call))
            end_call(client, call, REDIS_LOST);
    }
}

void topology_end(struct redis_client *client)
{
    struct topology *topology = &client->topology;

    /* From here on, a callback can send nothing. */
    topology->is_awaited = false;
    topology->health = REDIS_DOWN;
    topology_assign(topology, 0, topology->slot_count - 1, NULL);
    release_parked(client);
    while (topology->node_count > 0)
        node_free(topology->nodes[--topology->node_count]);
}

static struct node *find_or_add(struct redis_client *client, const struct redis_address *address)
{
    struct topology *topology = &client->topology;

    for (size_t i = 0; i < topology->node_count; i++) {
        struct node *node = topology->nodes[i];
        if (node->address.port == address->port && strcmp(node->address.host, address->host) == 0)
            return node;
    }

    struct node *node = topology->node_count < NODES_MAX ? node_new(client, address) : NULL;
    if (node)
        topology->nodes[topology->node_count++] = node;
    return node;
}

struct node *topology_node_at(struct redis_client *client, const struct redis_address *address)
{
    struct node *node = find_or_add(client, address);

    if (node && node->slot_count == 0 && client->settings.layout == REDIS_CLUSTER)
        node->wanted_until_ns = client->now_ns + SLOTLESS_LIFE_NS;
    return node;
}

void topology_assign(struct topology *topology, unsigned first, unsigned last, struct node *owner)
{
    for (unsigned slot = first; slot <= last; slot++) {
        if (topology->owners[slot])
            topology->owners[slot]->slot_count--;
        if (owner)
            owner->slot_count++;
        topology->owners[slot] = owner;
    }
}

static enum redis_health current_health(const struct topology *topology)
{
    unsigned slots[BREAKER_OPEN + 1] = {0};

    for (size_t i = 0; i < topology->node_count; i++)
        slots[topology->nodes[i]->breaker] += topology->nodes[i]->slot_count;

    /* A node that is being tried is no news either way. */
    if (topology->is_awaited ||
        (slots[BREAKER_UNTRIED] && (topology->health == REDIS_STARTING || !slots[BREAKER_CLOSED])))
        return topology->health;
    if (slots[BREAKER_CLOSED] + slots[BREAKER_UNTRIED] == topology->slot_count)
        return REDIS_UP;
    return slots[BREAKER_CLOSED] ? REDIS_PARTLY_UP : REDIS_DOWN;
}

void topology_review(struct redis_client *client)
{
    static const char *const messages[] = {
        [REDIS_DOWN] = "Redis is unreachable",
        [REDIS_PARTLY_UP] = "Redis is reachable for only some keys",
        [REDIS_UP] = "Redis is reachable",
    };
    enum redis_health health = current_health(&client->topology);

    client->has_news = true;
    if (health != client->topology.health) {
        client->topology.health = health;
        note(client, messages[health]);
    }
}

void topology_stop_waiting(struct redis_client *client)
{
    bool was_awaited = client->topology.is_awaited;

    client->topology.is_awaited = false;
    topology_review(client);
    if (was_awaited)
        release_parked(client);
}

void topology_park(struct redis_client *client, struct redis_call *call)
{
    call->own.sent_ns = clock_steady(0);
    call_queue_push(&client->topology.parked, call);
}

bool topology_send(struct redis_client *client, struct redis_call *call)
{
    struct topology *topology = &client->topology;

    if (topology->is_awaited) {
        topology_park(client, call);
        return true;
    }

    struct node *owner = topology->owners[topology->slot_count > 1 ? cluster_slot(call->key) : 0];
    return owner && node_send(owner, call);
}

static uint64_t parked_until_ns(const struct redis_client *client)
{
    const struct topology *topology = &client->topology;

    if (!topology->parked.first)
        return NOT_DUE;
    return topology->parked.first->own.sent_ns +
           (topology->is_awaited ? client->settings.timeout_ns : PARKING_NS);
}

static void free_unused_nodes(struct redis_client *client)
{
    struct topology *topology = &client->topology;

    for (size_t i = topology->node_count; i-- > 0;) {
        struct node *node = topology->nodes[i];

        if (node->slot_count == 0 && client->now_ns >= node->wanted_until_ns &&
            !node_has_calls(node)) {
            topology->nodes[i] = topology->nodes[--topology->node_count];
            node_free(node);
        }
    }
}

void topology_tend(struct redis_client *client, uint64_t polled_ns)
{
    if (polled_ns >= parked_until_ns(client)) {
        if (client->topology.is_awaited) {
            count_error(client);
            topology_stop_waiting(client);
        } else {
            release_parked(client);
        }
    }
    free_unused_nodes(client);
}

uint64_t topology_due_ns(const struct redis_client *client)
{
    uint64_t due_ns = parked_until_ns(client);

    for (size_t i = 0; i < client->topology.node_count; i++)
        due_ns = min_u64(due_ns, node_due_ns(client->topology.nodes[i]));
    return due_ns;
}
