#include "cluster/redis/client.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "cluster/redis/client_context.h"

bool redis_is_supported(const struct redis_settings *settings, ratemap_error *error)
{
    if (settings && settings->tls.is_on && !tls_is_built)
        return fail(error, RATEMAP_ERR_UNSUPPORTED,
                    "ratemap was built without TLS; install the OpenSSL headers and rebuild it");
    return true;
}

static uint64_t random_seed(void)
{
    uint64_t seed;

    return getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed ? seed : clock_wall();
}

static bool set_up(struct redis_client *client, struct redis_client_options options)
{
    client->options = options;
    client->options.script = strdup(options.script);
    client->options.key_stem = strdup(options.key_stem);
    client->tls.settings = &client->settings.tls;
    client->jitter_seed = random_seed();
    client->now_ns = clock_steady(0);
    scout_start(client);
    if (!topology_start(client) || !client->options.script || !client->options.key_stem)
        return false;
    client->script = span_of(client->options.script);
    SHA1Data((const uint8_t *)client->script.start, client->script.length, client->digest);
    return true;
}

struct redis_client *redis_client_new(const struct redis_settings *settings,
                                      struct redis_client_options options, ratemap_error *error)
{
    if (!redis_is_supported(settings, error))
        return NULL;

    struct redis_client *client = calloc(1, sizeof *client);
    if (client) {
        client->settings = *settings;
        if (set_up(client, options))
            return client;
    }
    redis_client_free(client);
    fail_out_of_memory(error);
    return NULL;
}

void redis_client_free(struct redis_client *client)
{
    if (!client)
        return;
    topology_end(client);
    connection_close(&client->scout.connection);
    tls_context_free(&client->tls);
    free((char *)client->options.script);
    free((char *)client->options.key_stem);
    explicit_bzero(&client->settings, sizeof client->settings);
    free(client);
}

bool redis_client_send(struct redis_client *client, struct redis_call *call)
{
    call->own.attempts = call->own.flags = 0;
    return topology_send(client, call);
}

static void tend(struct redis_client *client)
{
    client->now_ns = clock_steady(0);
    scout_tend(client);
    for (size_t i = 0; i < client->topology.node_count; i++)
        node_tend(client->topology.nodes[i]);
}

/* Returns a time by which nothing had come that `polled` does not show. The clock after the poll is
 * no such time: the thread may have been stopped in between. */
static uint64_t poll_sockets(struct redis_client *client, size_t node_count, uint64_t timeout_ns)
{
    client->polled[0] = connection_poll_entry(&client->scout.connection);
    for (size_t i = 0; i < node_count; i++)
        client->polled[1 + i] = connection_poll_entry(&client->topology.nodes[i]->connection);

    uint64_t start_ns = clock_steady(0);
    uint64_t wait_ns = min_u64(timeout_ns, subtract_or_zero(redis_client_due_ns(client), start_ns));
    struct timespec wait = timespec_of(wait_ns);
    int ready = ppoll(client->polled, 1 + node_count, &wait, NULL);

    client->now_ns = clock_steady(0);
    return ready == 0 ? start_ns + wait_ns : start_ns;
}

void redis_client_work(struct redis_client *client, uint64_t timeout_ns)
{
    struct topology *topology = &client->topology;

    client->has_news = false;
    tend(client);

    /* Replies can add nodes, at the end; only topology_tend removes any. */
    size_t node_count = topology->node_count;
    uint64_t polled_ns = poll_sockets(client, node_count, client->has_news ? 0 : timeout_ns);
    for (size_t i = 0; i < node_count; i++) {
        if (client->polled[1 + i].revents)
            node_receive(topology->nodes[i]);
        node_expire(topology->nodes[i], polled_ns);
    }
    if (client->polled[0].revents)
        scout_receive(client);
    scout_expire(client, polled_ns);
    topology_tend(client, polled_ns);
}

bool redis_client_is_busy(const struct redis_client *client)
{
    for (size_t i = 0; i < client->topology.node_count; i++) {
        if (node_is_busy(client->topology.nodes[i]))
            return true;
    }
    return client->scout.state != SCOUT_RESTING;
}

uint64_t redis_client_due_ns(const struct redis_client *client)
{
    return min_u64(client->scout.due_ns, topology_due_ns(client));
}

enum redis_health redis_client_health(const struct redis_client *client)
{
    return client->topology.health;
}
