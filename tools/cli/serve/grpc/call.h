/* One gRPC call on an HTTP/2 stream: its request's message, and its response. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "serve/grpc/account.h"
#include "serve/waiting.h"

/* Envoy admits a request if the call fails. So this is several times its default limit of 60 KiB
 * for a request's headers, which a client could otherwise use to avoid its rate limit. */
#define MESSAGE_BYTES_MAX 262144

enum grpc_status {
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

/* What a call needs of its connection. */
struct channel {
    struct server *server;
    nghttp2_session *http2;
    struct account account;
    struct event *flush; /* activated when a call that has waited is answered */
};

struct call {
    struct waiting waiting;          /* its `check` is NULL unless the call is waiting */
    ratemap_descriptor *descriptors; /* of a call that has waited */
    size_t descriptor_count;

    struct channel *channel;
    int32_t stream_id;
    void (*method)(struct call *call); /* NULL if the path is unknown */
    bool is_post, is_grpc, is_encoded, is_answered;
    int age_seconds; /* for which it has waited for its client */

    uint8_t *bytes; /* of the request, and then of the response */
    size_t length, sent;
    LIST_ENTRY(call) link;
};

/* Appends a part of the request's body, or fails the call. */
void call_receive(struct call *call, const uint8_t *bytes, size_t length);

/* Parses the request, or fails the call and returns NULL. The result, and the memory that
 * call_scratch gives, last until the next message is parsed. */
const void *call_message(struct call *call, const ProtobufCMessageDescriptor *type);

/* Returns NULL, and fails the call, if the message has used up the space. */
void *call_scratch(struct call *call, size_t size);

/* Each answers the call, unless it has been answered. `message` is plain ASCII without "%". */
void call_reply(struct call *call, const ProtobufCMessage *response);
void call_fail(struct call *call, enum grpc_status status, const char *message);
void call_fail_http(struct call *call, const char *status);

/* call_fail for a client's mistake, which is counted as `invalid`. */
void call_refuse(struct call *call, enum grpc_status status, const char *message);

/* The check's memory counts as the connection's until the wait stops, which ends the check. */
void call_start_waiting(struct call *call, ratemap_worker_check *check,
                        void (*answer_later)(struct waiting *waiting, const char *failure));
void call_stop_waiting(struct call *call, bool was_answered);

void call_free(struct call *call);
