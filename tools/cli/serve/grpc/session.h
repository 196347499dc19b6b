/* The HTTP/2 state of one connection. It uses no socket. */
#pragma once

#include "serve/grpc/call.h"

#define STREAMS_MAX 256

struct session {
    struct channel channel;
    LIST_HEAD(, call) calls;
    int unused_seconds; /* -1 once it has had a whole request */
};

/* The caller has set `channel`, except for `http2`. Call session_end even after a failure. */
bool session_start(struct session *session);
void session_end(struct session *session);

/* After an error in the bytes, the session only has a GOAWAY left to send. */
void session_receive(struct session *session, const uint8_t *bytes, size_t length);

/* Call it once a second. It ends the calls that have waited `timeout_seconds` for their client, and
 * the session if no request has come in that time since its start. */
void session_tick(struct session *session, int timeout_seconds);
