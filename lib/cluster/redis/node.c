#include "cluster/redis/node.h"

#include <stdlib.h>

#include "cluster/redis/answer.h"
#include "cluster/redis/cluster_protocol.h"
#include "cluster/redis/log.h"
#include "cluster/redis/client_context.h"

#define IDLE_PROBE_NS (2 * NS_PER_SECOND)

struct node *node_new(struct redis_client *client, const struct redis_address *address)
{
    struct node *node = calloc(1, sizeof *node);

    if (node) {
        node->client = client;
        node->address = *address;
    }
    return node;
}

static void lose_calls(struct node *node, struct call_queue *queue)
{
    struct call_queue lost = call_queue_take(queue);

    for (struct redis_call *call; (call = call_queue_pop(&lost));) {
        if (call != &node->probe)
            end_call(node->client, call, REDIS_LOST);
    }
}

static void disconnect(struct node *node)
{
    connection_close(&node->connection);
    node->unwritten = NULL;
    node->is_probing = node->is_condemned = node->is_loading = false;
    lose_calls(node, &node->sent);
}

void node_free(struct node *node)
{
    node->breaker = BREAKER_OPEN;
    disconnect(node);
    lose_calls(node, &node->waiting);
    free(node);
}

/* For the reason in the connection's fault. */
static void open_breaker(struct node *node)
{
    struct redis_client *client = node->client;

    node->breaker = BREAKER_OPEN;
    count_error(client);
    note_fault(client, "Redis", &node->address, &node->connection.fault, &node->noted);
    scout_doubt(client);
    topology_review(client);
    lose_calls(node, &node->waiting);
}

static void stall_calls(struct node *node)
{
    for (struct redis_call *call = node->sent.first; call; call = call->own.next) {
        bool is_news = !(call->own.flags & CALL_STALLED);

        call->own.flags |= CALL_STALLED;
        if (is_news && call->stall)
            call->stall(call);
    }
}

static void back_off(struct node *node)
{
    node->next_try_ns = node->client->now_ns + backoff_ns(node->client, node->failures++);
}

static void drop(struct node *node)
{
    open_breaker(node);
    disconnect(node);
    back_off(node);
}

static void add_script_call(struct node *node, const struct redis_call *call)
{
    const struct redis_client *client = node->client;
    struct commands *commands = &node->connection.commands;
    bool with_script = call->own.flags & CALL_WITH_SCRIPT;

    commands_begin(commands, 4 + call->count);
    commands_word(commands, span_of(with_script ? "EVAL" : "EVALSHA"));
    commands_word(commands, with_script ? client->script : span_of(client->digest));
    commands_number(commands, 1);
    commands_word(commands, span_of(call->key));
    for (size_t i = 0; i < call->count; i++)
        commands_number(commands, call->numbers[i]);
    node->is_loading |= with_script;
}

void node_transmit(struct node *node, struct redis_call *call)
{
    if (call->own.flags & CALL_ASKING) {
        commands_add(&node->connection.commands, "ASKING", NULL);
        call->own.flags |= CALL_AWAITS_ASKING;
    }

    /* A node that is importing its first slot has no key to be probed on. */
    if (call == &node->probe && !call->key[0])
        commands_add(&node->connection.commands, "PING", NULL);
    else
        add_script_call(node, call);

    call->own.sent_ns = node->client->now_ns;
    call_queue_push(&node->sent, call);
    if (!node->unwritten)
        node->unwritten = call;
}

bool node_send(struct node *node, struct redis_call *call)
{
    if (node->breaker == BREAKER_CLOSED) {
        node_transmit(node, call);
    } else if (node->breaker == BREAKER_UNTRIED) {
        call->own.sent_ns = clock_steady(0);
        call_queue_push(&node->waiting, call);
    }
    return node->breaker != BREAKER_OPEN;
}

static bool may_probe(const struct node *node)
{
    return connection_is_ready(&node->connection) && !node->is_probing && !node->is_condemned;
}

void node_suspect(struct node *node)
{
    if (!may_probe(node))
        return;
    node->probe = (struct redis_call){0};
    cluster_name_probe(node);
    node->is_probing = true;
    node_transmit(node, &node->probe);
}

static void close_breaker(struct node *node)
{
    struct redis_client *client = node->client;

    if (node->is_fresh && node->has_served)
        count_reconnect(client);
    if (node->noted && client->settings.layout == REDIS_CLUSTER)
        note_about(client, "Redis", &node->address, "can be used again");
    node->breaker = BREAKER_CLOSED;
    node->failures = 0;
    node->noted = 0;
    node->is_fresh = false;
    node->has_served = true;
    for (struct redis_call *call; (call = call_queue_pop(&node->waiting));)
        node_transmit(node, call);
    topology_review(client);
}

void node_pass_probe(struct node *node)
{
    const struct redis_client *client = node->client;
    bool is_late = client->now_ns > node->probe.own.sent_ns + client->settings.timeout_ns;

    node->is_probing = false;
    if (node->breaker == BREAKER_CLOSED)
        return;
    if (node->breaker == BREAKER_UNTRIED || !is_late) {
        close_breaker(node);
        node->next_try_ns = client->now_ns + IDLE_PROBE_NS;
    } else if (node->failures > 0) {
        back_off(node);
    } else {
        /* It may only have sat out a hiccup, which the next one will show. */
        node->failures++;
        node->next_try_ns = 0;
    }
}

/* Only a new connection finds a name that has moved, or a password that has changed. */
void node_fail_probe(struct node *node)
{
    node->is_probing = false;
    node->is_condemned = true;
    open_breaker(node);
    stall_calls(node);
}

static void start_connecting(struct node *node)
{
    struct redis_client *client = node->client;
    bool is_started = connection_open(&node->connection, &client->settings, &client->tls,
                                      &node->address, SERVER_DATA, node->failures);

    node->opened_ns = client->now_ns = clock_steady(0);
    node->is_fresh = true;
    if (!is_started)
        drop(node);
}

/* A call's time runs from here, so that the server is not blamed for this thread's delays. */
static void flush(struct node *node)
{
    if (!connection_flush(&node->connection)) {
        drop(node);
        return;
    }
    for (uint64_t now_ns = node->unwritten ? clock_steady(0) : 0; node->unwritten;) {
        node->unwritten->own.sent_ns = now_ns;
        node->unwritten = node->unwritten->own.next;
    }
}

void node_tend(struct node *node)
{
    if (node->client->now_ns >= node->next_try_ns) {
        if (connection_is_closed(&node->connection))
            start_connecting(node);
        else
            node_suspect(node);
    }
    flush(node);
}

static bool accept_reply(struct node *node, const redisReply *reply)
{
    struct redis_call *call = node->sent.first;

    if (!call || call == node->unwritten)
        return connection_blame(&node->connection, reply);
    if (call->own.flags & CALL_AWAITS_ASKING) {
        call->own.flags &= ~(unsigned)CALL_AWAITS_ASKING;
        return reply->type == REDIS_REPLY_STATUS || connection_blame(&node->connection, reply);
    }
    if (call->own.flags & CALL_WITH_SCRIPT)
        node->is_loading = false;
    if (node->breaker == BREAKER_CLOSED)
        node->next_try_ns = node->client->now_ns + IDLE_PROBE_NS;
    answer_call(node, call_queue_pop(&node->sent), reply);
    return true;
}

static bool accept_replies(struct node *node)
{
    for (redisReply *reply; connection_take(&node->connection, &reply);) {
        if (!reply)
            return true;

        bool is_accepted = accept_reply(node, reply);
        freeReplyObject(reply);
        if (!is_accepted)
            break;
    }
    return false;
}

void node_receive(struct node *node)
{
    bool is_consistent = connection_wake(&node->connection) && accept_replies(node);

    if (node->is_condemned && (!is_consistent || !node->sent.first)) {
        disconnect(node);
        back_off(node);
    } else if (!is_consistent) {
        drop(node);
    }
}

static uint64_t call_deadline_ns(const struct node *node)
{
    const struct redis_call *oldest = node->waiting.first ? node->waiting.first : node->sent.first;
    uint64_t timeout_ns = node->client->settings.timeout_ns;

    if (node->breaker == BREAKER_OPEN || !oldest || oldest == node->unwritten)
        return NOT_DUE;
    return oldest->own.sent_ns + timeout_ns;
}

static uint64_t connection_timeout_ns(const struct node *node)
{
    return connection_is_ready(&node->connection)
               ? max_u64(NS_PER_SECOND, 4 * node->client->settings.timeout_ns)
               : connect_timeout_ns(node->client);
}

static uint64_t connection_deadline_ns(const struct node *node)
{
    const struct redis_call *oldest = node->sent.first;

    if (connection_is_closed(&node->connection))
        return NOT_DUE;
    if (!connection_is_ready(&node->connection))
        return node->opened_ns + connection_timeout_ns(node);
    if (!oldest || oldest == node->unwritten)
        return NOT_DUE;
    return oldest->own.sent_ns + connection_timeout_ns(node);
}

void node_expire(struct node *node, uint64_t polled_ns)
{
    bool is_slow = polled_ns >= call_deadline_ns(node);

    if (!is_slow && polled_ns < connection_deadline_ns(node))
        return;
    connection_time_out(&node->connection,
                        is_slow ? node->client->settings.timeout_ns : connection_timeout_ns(node));
    if (!is_slow) {
        drop(node);
        return;
    }
    open_breaker(node);
    stall_calls(node);
    node_suspect(node);
}

bool node_has_calls(const struct node *node)
{
    const struct redis_call *first = node->sent.first;

    return node->waiting.first || (first && (first != &node->probe || first->own.next));
}

bool node_is_busy(const struct node *node)
{
    return node->sent.first ||
           (!connection_is_closed(&node->connection) && !connection_is_ready(&node->connection));
}

uint64_t node_due_ns(const struct node *node)
{
    bool may_try = connection_is_closed(&node->connection) || may_probe(node);

    return min_u64(may_try ? node->next_try_ns : NOT_DUE,
                   min_u64(call_deadline_ns(node), connection_deadline_ns(node)));
}
