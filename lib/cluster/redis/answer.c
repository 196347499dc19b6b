#include "cluster/redis/answer.h"

#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/log.h"
#include "cluster/redis/client_context.h"

#define ATTEMPTS_MAX 16

/* After this many, the nodes disagree about a slot and need a moment. */
#define HASTY_ATTEMPTS 4

static bool read_numbers(struct redis_call *call, const redisReply *reply)
{
    if (!reply_is_list(reply, 0) || reply->elements > REDIS_NUMBERS_MAX)
        return false;
    for (size_t i = 0; i < reply->elements; i++) {
        if (reply->element[i]->type != REDIS_REPLY_INTEGER)
            return false;
    }
    for (size_t i = 0; i < reply->elements; i++)
        call->numbers[i] = reply->element[i]->integer;
    call->count = reply->elements;
    return true;
}

/* One EVAL loads the script for the whole pipeline behind it. A call that misses it even so carries
 * its own, so that no number of SCRIPT FLUSHes can fail it. */
static bool resend_for_script(struct node *node, struct redis_call *call, const redisReply *reply)
{
    if (!reply_is_error(reply, "NOSCRIPT") || call->own.flags & CALL_WITH_SCRIPT)
        return false;
    if (!node->is_loading || call->own.flags & CALL_MISSED_SCRIPT)
        call->own.flags |= CALL_WITH_SCRIPT;
    call->own.flags |= CALL_MISSED_SCRIPT;
    node_transmit(node, call);
    return true;
}

/* The node that a MOVED or an ASK points to; NULL for any other reply. */
static struct node *learn_from_redirect(struct node *node, const redisReply *reply)
{
    struct redis_client *client = node->client;
    struct redirect redirect;

    if (client->settings.layout != REDIS_CLUSTER ||
        !cluster_read_redirect(reply, &node->address, &redirect))
        return NULL;

    struct node *target = topology_node_at(client, &redirect.address);
    if (target && redirect.is_lasting) {
        topology_assign(&client->topology, redirect.slot, redirect.slot, target);
        topology_review(client);
        scout_hurry(client);
    }
    return target;
}

static bool redirect_call(struct node *node, struct redis_call *call, const redisReply *reply)
{
    struct node *target = learn_from_redirect(node, reply);
    bool is_ask = reply_is_error(reply, "ASK");

    if ((!target && !reply_is_error(reply, "TRYAGAIN")) || ++call->own.attempts >= ATTEMPTS_MAX)
        return false;
    call->own.flags = (call->own.flags & CALL_STALLED) | (is_ask ? CALL_ASKING : 0);
    if (!target || (!is_ask && call->own.attempts > HASTY_ATTEMPTS)) {
        topology_park(node->client, call);
    } else if (!node_send(target, call)) {
        end_call(node->client, call, REDIS_REFUSED);
    }
    return true;
}

/* A redirect shows that the node is alive, but the next probe needs another key. */
static void answer_probe(struct node *node, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ERROR) {
        node_pass_probe(node);
    } else if (learn_from_redirect(node, reply)) {
        node->probe_number++;
        node_pass_probe(node);
    } else {
        connection_blame(&node->connection, reply);
        node_fail_probe(node);
    }
}

/* The fault may be the key's or the server's; a probe will tell. */
static void refuse_call(struct node *node, struct redis_call *call, const redisReply *reply)
{
    connection_blame(&node->connection, reply);
    count_error(node->client);
    note_refusal(node->client, &node->address, &node->connection.fault);
    node_suspect(node);
    end_call(node->client, call, REDIS_REFUSED);
}

void answer_call(struct node *node, struct redis_call *call, const redisReply *reply)
{
    if (resend_for_script(node, call, reply))
        return;
    if (call == &node->probe)
        answer_probe(node, reply);
    else if (read_numbers(call, reply))
        end_call(node->client, call, REDIS_ANSWERED);
    else if (!redirect_call(node, call, reply))
        refuse_call(node, call, reply);
}
