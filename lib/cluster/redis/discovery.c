#include "cluster/redis/discovery.h"

#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/log.h"
#include "cluster/redis/sentinel.h"
#include "cluster/redis/client_context.h"

/* A resharding hurries the scout with every slot. */
#define LEAST_GAP_NS (100 * NS_PER_MS)

/* Sentinel leaves a replaced primary taking writes for some seconds, so it is asked often. A sound
 * cluster tells of a change by itself, with MOVED. */
#define WATCHFUL_GAP_NS NS_PER_SECOND
#define RESTFUL_GAP_NS  (30 * NS_PER_SECOND)

static bool asks_sentinels(const struct redis_client *client)
{
    return client->settings.layout == REDIS_SENTINEL;
}

static size_t source_count(const struct redis_client *client)
{
    return client->settings.address_count +
           (asks_sentinels(client) ? 0 : client->topology.node_count);
}

void scout_start(struct redis_client *client)
{
    client->scout.due_ns = client->settings.layout == REDIS_SINGLE ? NOT_DUE : 0;
}

void scout_hurry(struct redis_client *client)
{
    struct scout *scout = &client->scout;

    if (client->settings.layout == REDIS_SINGLE || scout->rounds > 0)
        return;
    scout->is_hurried = true;
    if (scout->state == SCOUT_RESTING)
        scout->due_ns = min_u64(scout->due_ns, scout->asked_ns + LEAST_GAP_NS);
}

void scout_doubt(struct redis_client *client)
{
    client->scout.is_doubted = true;
    scout_hurry(client);
}

/* For the reason in the connection's fault. A known node's faults are noted by the node. */
static void miss(struct redis_client *client)
{
    struct scout *scout = &client->scout;

    count_error(client);
    if (scout->source < client->settings.address_count)
        note_fault(client, asks_sentinels(client) ? "Sentinel" : "Redis", &scout->address,
                   &scout->connection.fault, &scout->noted[scout->source]);
    connection_close(&scout->connection);
    scout->state = SCOUT_RESTING;
    scout->source++;
    scout->due_ns = 0;
    if (++scout->misses < source_count(client))
        return;
    scout->misses = 0;
    scout->due_ns = client->now_ns + backoff_ns(client, scout->rounds++);
    topology_stop_waiting(client);
}

/* A node that is known to work is asked first, as a hung one would cost a second. */
static void prefer_a_sound_node(struct redis_client *client)
{
    const struct topology *topology = &client->topology;
    size_t start = subtract_or_zero(client->scout.source + 1, client->settings.address_count);

    for (size_t i = 0; i < topology->node_count; i++) {
        size_t index = (start + i) % topology->node_count;

        if (topology->nodes[index]->breaker == BREAKER_CLOSED) {
            client->scout.source = client->settings.address_count + index;
            return;
        }
    }
}

static void choose_source(struct redis_client *client)
{
    struct scout *scout = &client->scout;
    size_t listed = client->settings.address_count;

    if (scout->misses == 0 && !asks_sentinels(client)) {
        prefer_a_sound_node(client);
    } else if (scout->misses == 0 && scout->is_doubted && listed > 1) {
        connection_close(&scout->connection);
        scout->source++;
    }
    scout->source %= source_count(client);
    scout->address = scout->source < listed
                         ? client->settings.addresses[scout->source]
                         : client->topology.nodes[scout->source - listed]->address;
}

static bool set_out(struct redis_client *client)
{
    struct scout *scout = &client->scout;

    choose_source(client);
    bool is_started =
        !connection_is_closed(&scout->connection) ||
        connection_open(&scout->connection, &client->settings, &client->tls, &scout->address,
                        asks_sentinels(client) ? SERVER_SENTINEL : SERVER_DATA, scout->rounds);
    scout->state = SCOUT_CONNECTING;
    scout->is_doubted = scout->is_hurried = false;
    scout->asked_ns = client->now_ns = clock_steady(0);
    scout->due_ns = scout->asked_ns + connect_timeout_ns(client);
    return is_started;
}

void scout_tend(struct redis_client *client)
{
    struct scout *scout = &client->scout;

    if (scout->state == SCOUT_RESTING && client->now_ns >= scout->due_ns && !set_out(client)) {
        miss(client);
        return;
    }
    if (scout->state == SCOUT_CONNECTING && connection_is_ready(&scout->connection)) {
        (asks_sentinels(client) ? sentinel_ask : cluster_ask)(client);
        scout->state = SCOUT_ASKING;
        scout->due_ns = client->now_ns + connect_timeout_ns(client);
    }
    if (!connection_flush(&scout->connection))
        miss(client);
}

static uint64_t rest_ns(const struct redis_client *client)
{
    if (client->scout.is_hurried)
        return LEAST_GAP_NS;
    return asks_sentinels(client) || !cluster_is_covered(&client->topology) ? WATCHFUL_GAP_NS
                                                                            : RESTFUL_GAP_NS;
}

static bool accept_answer(struct redis_client *client, const redisReply *reply)
{
    struct scout *scout = &client->scout;

    if (scout->state != SCOUT_ASKING)
        return connection_blame(&scout->connection, reply);
    if (!(asks_sentinels(client) ? sentinel_learn : cluster_learn)(client, reply))
        return false;
    if (scout->source < client->settings.address_count)
        scout->noted[scout->source] = 0;
    if (!asks_sentinels(client))
        connection_close(&scout->connection);
    scout->state = SCOUT_RESTING;
    scout->misses = scout->rounds = 0;
    scout->due_ns = client->now_ns + rest_ns(client);
    topology_stop_waiting(client);
    return true;
}

void scout_receive(struct redis_client *client)
{
    struct connection *connection = &client->scout.connection;
    redisReply *reply = NULL;

    /* Unasked, a sentinel can only be hanging up. */
    if (client->scout.state == SCOUT_RESTING)
        connection_close(connection);
    else if (!connection_wake(connection) || !connection_take(connection, &reply) ||
             (reply && !accept_answer(client, reply)))
        miss(client);
    if (reply)
        freeReplyObject(reply);
}

void scout_expire(struct redis_client *client, uint64_t polled_ns)
{
    if (client->scout.state == SCOUT_RESTING || polled_ns < client->scout.due_ns)
        return;
    connection_time_out(&client->scout.connection, connect_timeout_ns(client));
    miss(client);
}
