#include "cluster/redis/node.h"

#include <stdlib.h>

#include "cluster/redis/log.h"

#define IDLE_PROBE_NS (2 * NS_PER_SECOND)

struct node *node_new(struct client_context *context, const struct node_callbacks *callbacks,
                      const struct redis_address *address)
{
    struct node *node = calloc(1, sizeof *node);

    if (node) {
        node->context = context;
        node->callbacks = callbacks;
        node->address = *address;
        node->window.context = context;
    }
    return node;
}

static void lose_calls(struct node *node, struct call_queue *queue)
{
    struct call_queue lost = call_queue_take(queue);

    for (struct redis_call *call; (call = call_queue_pop(&lost));) {
        if (call != &node->probe)
            end_call(node->context, call, REDIS_LOST);
    }
}

static void end_waiting_calls(struct node *node)
{
    lose_calls(node, &node->waiting);
    for (struct redis_call *call; (call = window_take_any(&node->window));)
        end_call(node->context, call, REDIS_UNSENT);
}

static void disconnect(struct node *node)
{
    for (const struct redis_call *call = node->sent.first; call; call = call->internal.next)
        window_on_ended(&node->window, call);
    connection_close(&node->connection);
    node->unwritten = NULL;
    node->is_probing = node->is_draining = node->is_loading_script = false;
    lose_calls(node, &node->sent);
}

void node_free(struct node *node)
{
    node->breaker = BREAKER_OPEN;
    disconnect(node);
    end_waiting_calls(node);
    free(node);
}

/* The connection's fault holds the cause. */
static void open_breaker(struct node *node)
{
    struct client_context *context = node->context;

    node->breaker = BREAKER_OPEN;
    shared_increment(context->options.errors);
    log_fault(context, "Redis", &node->address, &node->connection.fault, &node->logged_fault);
    node->callbacks->on_breaker_change(node->callbacks->owner, node);
    end_waiting_calls(node);
}

static void stall_calls(struct node *node)
{
    for (struct redis_call *call = node->sent.first; call; call = call->internal.next) {
        bool is_first_stall = !(call->internal.flags & CALL_STALLED);

        call->internal.flags |= CALL_STALLED;
        if (is_first_stall && call->on_stall)
            call->on_stall(call);
    }
}

static void back_off(struct node *node)
{
    node->next_try_ns = node->context->now_ns + backoff_ns(node->context, node->failures++);
}

static void drop_connection(struct node *node)
{
    open_breaker(node);
    disconnect(node);
    back_off(node);
}

static void add_script_call(struct node *node, const struct redis_call *call)
{
    const struct client_context *context = node->context;
    struct command_buffer *commands = &node->connection.commands;
    bool with_script = call->internal.flags & CALL_WITH_SCRIPT;

    command_begin(commands, 4 + (call->on_string ? 1 : call->count));
    command_add_string(commands, span_of(with_script ? "EVAL" : "EVALSHA"));
    command_add_string(commands, with_script ? context->script : span_of(context->digest));
    command_add_number(commands, 1);
    command_add_string(commands, span_of(call->key));
    if (call->on_string)
        command_add_string(commands, call->text);
    for (size_t i = 0; i < call->count; i++)
        command_add_number(commands, call->numbers[i]);
    node->is_loading_script |= with_script;
}

static void transmit(struct node *node, struct redis_call *call)
{
    if (call->internal.flags & CALL_ASKING) {
        command_add(&node->connection.commands, "ASKING", NULL);
        call->internal.flags |= CALL_AWAITS_ASKING;
    }

    /* A node that is importing its first slot has no key to probe. */
    if (call == &node->probe && !call->key[0])
        command_add(&node->connection.commands, "PING", NULL);
    else
        add_script_call(node, call);

    call->internal.sent_ns = node->context->now_ns;
    call_queue_push(&node->sent, call);
    window_on_sent(&node->window, call);
    if (!node->unwritten)
        node->unwritten = call;
}

bool node_send(struct node *node, struct redis_call *call)
{
    if (node->breaker == BREAKER_CLOSED) {
        if (window_admit(&node->window, call))
            transmit(node, call);
    } else if (node->breaker == BREAKER_INITIAL) {
        call->internal.sent_ns = clock_steady(0);
        call_queue_push(&node->waiting, call);
    }
    return node->breaker != BREAKER_OPEN;
}

static bool may_probe(const struct node *node)
{
    return connection_is_ready(&node->connection) && !node->is_probing && !node->is_draining;
}

static void start_probe(struct node *node)
{
    if (!may_probe(node))
        return;
    node->probe = (struct redis_call){0};
    node->callbacks->choose_probe_key(node->callbacks->owner, node);
    node->is_probing = true;
    transmit(node, &node->probe);
}

static void close_breaker(struct node *node)
{
    struct client_context *context = node->context;

    if (node->is_new_connection && node->was_usable)
        shared_increment(context->options.reconnects);
    if (node->logged_fault && context->settings.layout == REDIS_CLUSTER)
        log_event(context, "Redis", &node->address, "can be used again");
    node->breaker = BREAKER_CLOSED;
    node->failures = 0;
    node->logged_fault = 0;
    node->is_new_connection = false;
    node->was_usable = true;
    for (struct redis_call *call; (call = call_queue_pop(&node->waiting));)
        node_send(node, call);
    node->callbacks->on_breaker_change(node->callbacks->owner, node);
}

static void pass_probe(struct node *node)
{
    const struct client_context *context = node->context;
    bool is_late = context->now_ns > node->probe.internal.sent_ns + context->settings.timeout_ns;

    node->is_probing = false;
    if (node->breaker == BREAKER_CLOSED)
        return;
    if (node->breaker == BREAKER_INITIAL || !is_late) {
        close_breaker(node);
        node->next_try_ns = context->now_ns + IDLE_PROBE_NS;
    } else if (node->failures > 0) {
        back_off(node);
    } else {
        /* The delay may have been a single pause, so probe again at once. */
        node->failures++;
        node->next_try_ns = 0;
    }
}

/* Reconnects, because only a new connection picks up a changed DNS record or password. */
static void fail_probe(struct node *node)
{
    node->is_probing = false;
    node->is_draining = true;
    open_breaker(node);
    stall_calls(node);
}

static void start_connecting(struct node *node)
{
    struct client_context *context = node->context;
    bool is_started =
        connection_open(&node->connection, context, &node->address, SERVER_DATA, node->failures);

    node->opened_ns = context->now_ns = clock_steady(0);
    node->is_new_connection = true;
    if (!is_started)
        drop_connection(node);
}

/* A call's timeout starts here, so that this thread's own delays do not count against it. */
static void flush(struct node *node)
{
    if (!connection_flush(&node->connection)) {
        drop_connection(node);
        return;
    }
    for (uint64_t now_ns = node->unwritten ? clock_steady(0) : 0; node->unwritten;) {
        node->unwritten->internal.sent_ns = now_ns;
        node->unwritten = node->unwritten->internal.next;
    }
}

static void advance_window(struct node *node)
{
    for (struct redis_call *call; (call = window_take_overdue(&node->window));) {
        log_overload(node->context, &node->address);
        end_call(node->context, call, REDIS_UNSENT);
    }
    for (struct redis_call *call; (call = window_take_ready(&node->window));)
        transmit(node, call);
}

void node_prepare_poll(struct node *node)
{
    if (node->context->now_ns >= node->next_try_ns) {
        if (connection_is_closed(&node->connection))
            start_connecting(node);
        else
            start_probe(node);
    }
    advance_window(node);
    flush(node);
}

static bool read_numbers(struct redis_call *call, const redisReply *reply)
{
    if (!reply_is_array(reply, 0) || reply->elements > REDIS_NUMBERS_MAX)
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

static bool read_strings(struct redis_call *call, const redisReply *reply)
{
    if (!reply_is_array(reply, 0))
        return false;
    for (size_t i = 0; i < reply->elements; i++)
        call->on_string(call, reply_text(reply->element[i]));
    return true;
}

/* One EVAL loads the script for the whole pipeline behind it. A call that misses the script twice
 * sends its own EVAL, so repeated SCRIPT FLUSH commands cannot make it fail. */
static bool resend_for_script(struct node *node, struct redis_call *call, const redisReply *reply)
{
    if (!reply_is_error(reply, "NOSCRIPT") || call->internal.flags & CALL_WITH_SCRIPT)
        return false;
    if (!node->is_loading_script || call->internal.flags & CALL_MISSED_SCRIPT)
        call->internal.flags |= CALL_WITH_SCRIPT;
    call->internal.flags |= CALL_MISSED_SCRIPT;
    transmit(node, call);
    return true;
}

static void complete_probe(struct node *node, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ERROR) {
        pass_probe(node);
    } else if (node->callbacks->redirect(node->callbacks->owner, node, &node->probe, reply)) {
        node->probe_number++; /* the server is alive, but the next probe needs another key */
        pass_probe(node);
    } else {
        connection_fail_reply(&node->connection, reply);
        fail_probe(node);
    }
}

/* The error may concern only this key or the whole server. A probe tells which. */
static void reject_call(struct node *node, struct redis_call *call, const redisReply *reply)
{
    connection_fail_reply(&node->connection, reply);
    shared_increment(node->context->options.errors);
    log_rejection(node->context, &node->address, &node->connection.fault);
    start_probe(node);
    end_call(node->context, call, REDIS_REJECTED);
}

static void complete_call(struct node *node, struct redis_call *call, const redisReply *reply)
{
    if (resend_for_script(node, call, reply))
        return;
    if (call == &node->probe)
        complete_probe(node, reply);
    else if ((call->on_string ? read_strings : read_numbers)(call, reply))
        end_call(node->context, call, REDIS_ANSWERED);
    else if (!node->callbacks->redirect(node->callbacks->owner, node, call, reply))
        reject_call(node, call, reply);
}

static bool handle_reply(struct node *node, const redisReply *reply)
{
    struct redis_call *call = node->sent.first;

    if (!call || call == node->unwritten)
        return connection_fail_reply(&node->connection, reply);
    if (call->internal.flags & CALL_AWAITS_ASKING) {
        call->internal.flags &= ~(unsigned)CALL_AWAITS_ASKING;
        return reply->type == REDIS_REPLY_STATUS || connection_fail_reply(&node->connection, reply);
    }
    if (call->internal.flags & CALL_WITH_SCRIPT)
        node->is_loading_script = false;
    /* A call with text may only have read, which does not show that the server accepts writes. */
    if (node->breaker == BREAKER_CLOSED && !call->on_string)
        node->next_try_ns = node->context->now_ns + IDLE_PROBE_NS;
    node->answered_ns = node->context->now_ns;
    window_on_ended(&node->window, call);
    complete_call(node, call_queue_pop(&node->sent), reply);
    return true;
}

static bool handle_replies(struct node *node)
{
    for (redisReply *reply; connection_next_reply(&node->connection, &reply);) {
        if (!reply)
            return true;

        bool is_accepted = handle_reply(node, reply);
        freeReplyObject(reply);
        if (!is_accepted)
            break;
    }
    return false;
}

void node_receive(struct node *node)
{
    bool ok = connection_on_ready(&node->connection) && handle_replies(node);

    if (node->is_draining && (!ok || !node->sent.first)) {
        disconnect(node);
        back_off(node);
    } else if (!ok) {
        drop_connection(node);
    }
}

static uint64_t call_deadline_ns(const struct node *node)
{
    const struct redis_call *oldest = node->waiting.first ? node->waiting.first : node->sent.first;
    uint64_t timeout_ns = node->context->settings.timeout_ns;

    if (node->breaker == BREAKER_OPEN || !oldest || oldest == node->unwritten)
        return NOT_DUE;
    return max_u64(oldest->internal.sent_ns, node->answered_ns) + timeout_ns; /* (D) */
}

static uint64_t connection_timeout_ns(const struct node *node)
{
    return connection_is_ready(&node->connection)
               ? max_u64(NS_PER_SECOND, 4 * node->context->settings.timeout_ns)
               : connect_timeout_ns(node->context);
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
    return oldest->internal.sent_ns + connection_timeout_ns(node);
}

void node_expire(struct node *node, uint64_t polled_ns)
{
    bool has_timed_out = polled_ns >= call_deadline_ns(node);

    window_adjust(&node->window, node->sent.first, polled_ns);
    if (!has_timed_out && polled_ns < connection_deadline_ns(node))
        return;
    connection_time_out(&node->connection, has_timed_out ? node->context->settings.timeout_ns
                                                         : connection_timeout_ns(node));
    if (!has_timed_out) {
        drop_connection(node);
        return;
    }
    open_breaker(node);
    stall_calls(node);
    start_probe(node);
}

bool node_has_calls(const struct node *node)
{
    const struct redis_call *first = node->sent.first;

    return node->waiting.first || node->window.waiting_count > 0 ||
           (first && (first != &node->probe || first->internal.next));
}

bool node_is_busy(const struct node *node)
{
    return node->sent.first || node->window.waiting_count > 0 ||
           (!connection_is_closed(&node->connection) && !connection_is_ready(&node->connection));
}

uint64_t node_due_ns(const struct node *node)
{
    bool may_try = connection_is_closed(&node->connection) || may_probe(node);

    return min_u64(min_u64(may_try ? node->next_try_ns : NOT_DUE, window_due_ns(&node->window)),
                   min_u64(call_deadline_ns(node), connection_deadline_ns(node)));
}
