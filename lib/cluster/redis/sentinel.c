#include "cluster/redis/sentinel.h"

#include "cluster/redis/log.h"
#include "cluster/redis/client_context.h"
#include "config/redis_url.h"

void sentinel_ask(struct redis_client *client)
{
    commands_add(&client->scout.connection.commands, "SENTINEL", "GET-MASTER-ADDR-BY-NAME",
                 client->settings.primary_name, NULL);
}

static bool read_address(const redisReply *reply, struct redis_address *address)
{
    uint64_t port;

    return reply_is_list(reply, 2) &&
           span_read_number(reply_text(reply->element[1]), UINT16_MAX, &port) &&
           redis_address_set(address, reply_text(reply->element[0]), port);
}

bool sentinel_learn(struct redis_client *client, const redisReply *reply)
{
    struct connection *connection = &client->scout.connection;
    struct redis_address address;

    if (reply->type == REDIS_REPLY_NIL)
        return fail(&connection->fault, RATEMAP_ERR_UNREACHABLE,
                    "no primary is named %s; check url", client->settings.primary_name);
    if (!read_address(reply, &address))
        return connection_blame(connection, reply);

    struct node *former = client->topology.owners[0], *primary = topology_node_at(client, &address);
    if (!primary)
        return fail_out_of_memory(&connection->fault);

    /* The former one is freed when its calls have ended. */
    if (former && former != primary) {
        primary->has_served |= former->has_served;
        note_about(client, "Redis", &address, "is the new primary");
    }
    topology_assign(&client->topology, 0, 0, primary);
    return true;
}
