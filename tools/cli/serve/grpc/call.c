#include "serve/grpc/call.h"

#include <arpa/inet.h>
#include <stdalign.h>
#include <string.h>

#include "array.h"

/* A flag for compression, and the message's length. */
#define PREFIX_BYTES 5

#define FIXED_HEADER(name, value)                                                                  \
    {                                                                                              \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1,                \
            NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE                           \
    }
#define GRPC_HEADERS                                                                               \
    FIXED_HEADER(":status", "200"), FIXED_HEADER("content-type", "application/grpc")

/* A parsed message takes many times its size. This bounds it, and saves the calls to malloc. */
static struct {
    alignas(max_align_t) char bytes[4 * MESSAGE_BYTES_MAX];
    size_t used;
    bool is_full;
} arena;

static void *arena_allocate(void *unused, size_t size)
{
    void *memory = arena.bytes + arena.used;

    (void)unused;
    if (size > sizeof arena.bytes - arena.used) {
        arena.is_full = true;
        return NULL;
    }
    arena.used += size + -size % alignof(max_align_t);
    return memory;
}

static void arena_free(void *unused, void *memory)
{
    (void)unused, (void)memory;
}

static void drop_bytes(struct call *call)
{
    account_free(&call->channel->account, call->bytes);
    call->bytes = NULL;
    call->length = 0;
}

static bool resize_bytes(struct call *call, size_t size)
{
    uint8_t *bytes = account_resize(&call->channel->account, call->bytes, size);

    if (bytes)
        call->bytes = bytes;
    else
        call_fail(call, GRPC_RESOURCE_EXHAUSTED, "out of memory");
    return bytes;
}

static size_t stated_length(const struct call *call)
{
    uint32_t length;

    memcpy(&length, call->bytes + 1, sizeof length);
    return ntohl(length);
}

/* The memory grows with what has arrived, so a stated length alone takes none. */
void call_receive(struct call *call, const uint8_t *bytes, size_t length)
{
    if (call->is_answered || length == 0 || !resize_bytes(call, call->length + length))
        return;
    memcpy(call->bytes + call->length, bytes, length);
    call->length += length;
    if (call->length < PREFIX_BYTES)
        return;
    if (call->bytes[0] != 0)
        call_refuse(call, call->is_encoded ? GRPC_UNIMPLEMENTED : GRPC_INTERNAL,
                    "compressed messages are not supported");
    else if (stated_length(call) > MESSAGE_BYTES_MAX)
        call_refuse(call, GRPC_RESOURCE_EXHAUSTED, "the message is larger than 256 KiB");
    else if (call->length > PREFIX_BYTES + stated_length(call))
        call_refuse(call, GRPC_UNIMPLEMENTED, "the request has more than one message");
}

static void refuse_too_many_fields(struct call *call)
{
    call_refuse(call, GRPC_RESOURCE_EXHAUSTED, "the message has too many fields");
}

const void *call_message(struct call *call, const ProtobufCMessageDescriptor *type)
{
    ProtobufCAllocator allocator = {arena_allocate, arena_free, NULL};

    if (call->length < PREFIX_BYTES || call->length < PREFIX_BYTES + stated_length(call)) {
        call_refuse(call, GRPC_INTERNAL, "the message is missing or incomplete");
        return NULL;
    }
    arena.used = 0;
    arena.is_full = false;

    const ProtobufCMessage *message = protobuf_c_message_unpack(
        type, &allocator, call->length - PREFIX_BYTES, call->bytes + PREFIX_BYTES);
    if (!message && arena.is_full)
        refuse_too_many_fields(call);
    else if (!message)
        call_refuse(call, GRPC_INTERNAL, "the message is not valid protobuf");
    return message;
}

void *call_scratch(struct call *call, size_t size)
{
    void *memory = arena_allocate(NULL, size);

    if (!memory)
        refuse_too_many_fields(call);
    return memory;
}

static ssize_t read_response(nghttp2_session *http2, int32_t stream_id, uint8_t *buffer,
                             size_t capacity, uint32_t *flags, nghttp2_data_source *source,
                             void *unused)
{
    static const nghttp2_nv trailers[] = {FIXED_HEADER("grpc-status", "0")};
    struct call *call = source->ptr;
    size_t left = call->length - call->sent, length = left < capacity ? left : capacity;

    (void)unused;
    memcpy(buffer, call->bytes + call->sent, length);
    call->sent += length;
    if (call->sent < call->length)
        return (ssize_t)length;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(http2, stream_id, trailers, COUNT_OF(trailers)) == 0
               ? (ssize_t)length
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* If nghttp2 has no memory for the response, the call's timeout resets the stream. */
static void answer(struct call *call, const nghttp2_nv *headers, size_t count, bool has_body)
{
    nghttp2_data_provider body = {{.ptr = call}, read_response};

    if (call->is_answered)
        return;
    if (!has_body)
        drop_bytes(call);
    call->is_answered = true;
    call->age_seconds = 0;
    nghttp2_submit_response(call->channel->http2, call->stream_id, headers, count,
                            has_body ? &body : NULL);
}

void call_reply(struct call *call, const ProtobufCMessage *response)
{
    static const nghttp2_nv headers[] = {GRPC_HEADERS};
    size_t length = protobuf_c_message_get_packed_size(response);
    uint32_t stated = htonl((uint32_t)length);

    if (call->is_answered)
        return;
    drop_bytes(call);
    if (!resize_bytes(call, PREFIX_BYTES + length))
        return;
    call->bytes[0] = 0;
    memcpy(call->bytes + 1, &stated, sizeof stated);
    call->length = PREFIX_BYTES + protobuf_c_message_pack(response, call->bytes + PREFIX_BYTES);
    answer(call, headers, COUNT_OF(headers), true);
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

void call_fail(struct call *call, enum grpc_status status, const char *message)
{
    char number[4];

    snprintf(number, sizeof number, "%d", status);

    nghttp2_nv headers[] = {GRPC_HEADERS, FIXED_HEADER("grpc-accept-encoding", "identity"),
                            header("grpc-status", number), header("grpc-message", message)};
    answer(call, headers, COUNT_OF(headers), false);
}

void call_fail_http(struct call *call, const char *status)
{
    nghttp2_nv headers[] = {header(":status", status), FIXED_HEADER("allow", "POST")};

    answer(call, headers, COUNT_OF(headers), false);
}

void call_refuse(struct call *call, enum grpc_status status, const char *message)
{
    ratemap_worker_count_failure(call->channel->server->limiter, RATEMAP_ERR_KEY, 0);
    call_fail(call, status, message);
}

void call_start_waiting(struct call *call, ratemap_worker_check *check,
                        void (*answer_later)(struct waiting *waiting, const char *failure))
{
    drop_bytes(call);
    account_adopt(&call->channel->account, check);
    call->waiting = (struct waiting){call->channel->server, check, true, .answer = answer_later};
    waiting_start(&call->waiting);
}

void call_stop_waiting(struct call *call, bool was_answered)
{
    account_disown(&call->channel->account, call->waiting.check);
    waiting_end(&call->waiting, was_answered);
}

void call_free(struct call *call)
{
    struct account *account = &call->channel->account;

    if (call->waiting.check)
        call_stop_waiting(call, false);
    LIST_REMOVE(call, link);
    account_free(account, call->descriptors);
    account_free(account, call->bytes);
    account_free(account, call);
}
