#include "serve/grpc/session.h"

#include "array.h"
#include "serve/grpc/methods.h"

#define GRPC_TYPE "application/grpc"

/* A connection's window must not hold up the small calls behind a large one. */
#define WINDOW_BYTES (4 * MESSAGE_BYTES_MAX)

static bool starts_request(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *context)
{
    struct session *session = context;

    if (!starts_request(frame))
        return 0;

    struct call *call = account_resize(&session->channel.account, NULL, sizeof *call);
    if (!call)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *call = (struct call){.channel = &session->channel, .stream_id = frame->hd.stream_id};
    LIST_INSERT_HEAD(&session->calls, call, link);
    return nghttp2_session_set_stream_user_data(http2, call->stream_id, call);
}

static void choose_method(struct call *call, const uint8_t *path, size_t length)
{
    if (bytes_are(path, length, "/" RATE_LIMIT_SERVICE "/ShouldRateLimit"))
        call->method = should_rate_limit;
    else if (bytes_are(path, length, "/" HEALTH_SERVICE "/Check"))
        call->method = check_health;
}

/* nghttp2 puts a NUL after the value. */
static bool is_protobuf_type(const uint8_t *value, size_t length)
{
    size_t end = length <= strlen(GRPC_TYPE) ? length : strcspn((const char *)value, "; ");

    return bytes_are(value, end, GRPC_TYPE) || bytes_are(value, end, GRPC_TYPE "+proto");
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t length, uint8_t flags,
                     void *context)
{
    struct session *session = context;
    struct call *call = LIST_FIRST(&session->calls); /* no other frame can come between headers */

    (void)http2, (void)flags;
    if (!starts_request(frame) || !call || call->stream_id != frame->hd.stream_id)
        return 0;
    if (bytes_are(name, name_length, ":path"))
        choose_method(call, value, length);
    else if (bytes_are(name, name_length, ":method"))
        call->is_post = bytes_are(value, length, "POST");
    else if (bytes_are(name, name_length, "content-type"))
        call->is_grpc = is_protobuf_type(value, length);
    else if (bytes_are(name, name_length, "grpc-encoding"))
        call->is_encoded = !bytes_are(value, length, "identity");
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t stream_id, const uint8_t *bytes,
                   size_t length, void *context)
{
    struct call *call = nghttp2_session_get_stream_user_data(http2, stream_id);

    (void)flags, (void)context;
    if (call)
        call_receive(call, bytes, length);
    return 0;
}

static void check_headers(struct call *call)
{
    if (!call->is_post || !call->is_grpc)
        call_fail_http(call, call->is_post ? "415" : "405");
    else if (!call->method)
        call_fail(call, GRPC_UNIMPLEMENTED,
                  "unknown method; there are " RATE_LIMIT_SERVICE
                  "/ShouldRateLimit and " HEALTH_SERVICE "/Check");
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *context)
{
    struct session *session = context;
    struct call *call = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);

    if (call && starts_request(frame))
        check_headers(call);
    if (call && ends_stream(frame) && !call->is_answered) {
        session->unused_seconds = -1;
        call->method(call);
    }
    return 0;
}

/* A client that is refused early need not send the rest of its request. */
static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *context)
{
    int32_t stream_id = frame->hd.stream_id;

    (void)context;
    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(http2, stream_id) == 0)
        nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_close(nghttp2_session *http2, int32_t stream_id, uint32_t error, void *context)
{
    struct call *call = nghttp2_session_get_stream_user_data(http2, stream_id);

    (void)error, (void)context;
    if (call)
        call_free(call);
    return 0;
}

static bool create_http2(struct session *session, nghttp2_session_callbacks *callbacks,
                         nghttp2_option *options)
{
    nghttp2_mem allocator = account_allocator(&session->channel.account);

    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_closed_streams(options, true);
    return nghttp2_session_server_new3(&session->channel.http2, callbacks, session, options,
                                       &allocator) == 0;
}

bool session_start(struct session *session)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, true},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool is_created = nghttp2_session_callbacks_new(&callbacks) == 0 &&
                      nghttp2_option_new(&options) == 0 &&
                      create_http2(session, callbacks, options);

    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (!is_created)
        session->channel.http2 = NULL;
    return is_created &&
           nghttp2_submit_settings(session->channel.http2, NGHTTP2_FLAG_NONE, settings,
                                   COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session->channel.http2, NGHTTP2_FLAG_NONE, 0,
                                                 WINDOW_BYTES) == 0;
}

void session_end(struct session *session)
{
    nghttp2_session_del(session->channel.http2);
    for (struct call *call = LIST_FIRST(&session->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        call_free(call);
    }
}

void session_receive(struct session *session, const uint8_t *bytes, size_t length)
{
    ssize_t result = nghttp2_session_mem_recv(session->channel.http2, bytes, length);

    if (result < 0)
        nghttp2_session_terminate_session(session->channel.http2,
                                          result == NGHTTP2_ERR_BAD_CLIENT_MAGIC
                                              ? NGHTTP2_PROTOCOL_ERROR
                                              : NGHTTP2_ENHANCE_YOUR_CALM);
}

/* Envoy keeps its connections, and closing an idle one could fail a call that is on its way. */
void session_tick(struct session *session, int timeout_seconds)
{
    nghttp2_session *http2 = session->channel.http2;

    for (struct call *call = LIST_FIRST(&session->calls); call; call = LIST_NEXT(call, link)) {
        if (call->waiting.check || call->age_seconds++ != timeout_seconds)
            continue;
        if (call->is_answered)
            nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, call->stream_id, NGHTTP2_CANCEL);
        else
            call_refuse(call, GRPC_DEADLINE_EXCEEDED, "timed out waiting for the request");
    }
    if (session->unused_seconds >= 0 && session->unused_seconds++ > timeout_seconds)
        nghttp2_session_terminate_session(http2, NGHTTP2_NO_ERROR);
}
