/* Commands to one server and its replies, after logging in. A zeroed connection is closed.
 * After any failure, `fault` says why and the connection must be closed. */
#pragma once

#include <poll.h>

#include "cluster/redis/command_buffer.h"
#include "cluster/redis/password.h"
#include "cluster/redis/reply_reader.h"
#include "cluster/redis/stream.h"

enum server_kind { SERVER_DATA, SERVER_SENTINEL };

struct connection {
    struct stream stream;
    struct command_buffer commands;
    struct reply_reader replies;
    struct password password; /* kept to see that no message repeats it */
    unsigned pending_setup;   /* a bit for each that is not answered yet */
    unsigned reads_left;      /* until the next poll */
    ratemap_error fault;
};

/* `turn` is as for stream_open. */
bool connection_open(struct connection *connection, const struct redis_settings *settings,
                     struct tls_context *tls, const struct redis_address *address,
                     enum server_kind kind, unsigned attempt);
void connection_close(struct connection *connection);

static inline bool connection_is_closed(const struct connection *connection)
{
    return connection->stream.state == STREAM_CLOSED;
}

/* A command added sooner might run as the wrong user, or in the wrong database. */
static inline bool connection_is_ready(const struct connection *connection)
{
    return connection->stream.state == STREAM_OPEN && connection->pending_setup == 0;
}

/* Writes as much as the socket takes. */
bool connection_flush(struct connection *connection);

struct pollfd connection_poll_entry(const struct connection *connection);

/* Call this when poll has reported something, and then connection_next_reply until `reply` is NULL.
 * The caller frees each reply. */
bool connection_on_ready(struct connection *connection);
bool connection_next_reply(struct connection *connection, redisReply **reply);

/* Makes `fault` of a reply that is an error, or not what was expected. Returns false. */
bool connection_fail_reply(struct connection *connection, const redisReply *reply);

/* Makes `fault` of a fixed text. Returns false. */
bool connection_fail(struct connection *connection, const char *reason);
void connection_time_out(struct connection *connection, uint64_t timeout_ns);
