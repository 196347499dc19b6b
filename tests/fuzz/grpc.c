/* Fuzzes the gRPC listener without its sockets. The input is sent as the HTTP/2 frames after a
 * valid start, and then as one message, which must get exactly one answer. No memory may be left
 * over.
 */
#include "fuzz.h"
#include "serve/grpc/methods.h"
#include "serve/grpc/session.h"

#define FRAME_HEADER_BYTES 9

#define POLICIES                                                                                   \
    "[http]\nbody = json\n"                                                                        \
    "[policy few]\nlimit = 3/ms\nkeys = 64\n"                                                      \
    "[policy paced]\nalgorithm = leaky-bucket\nlimit = 1/h\nqueue = 1000000\nkeys = 64\n"          \
    "[descriptor a]\ndomain = edge\nmatch = k=v, remote_address\napply = few, few by all\n"        \
    "[descriptor b]\ndomain = edge\nmatch = user\napply = few by lower(user)\n"                    \
    "[descriptor c]\ndomain = edge\nmatch = slow\napply = paced\n"

static struct server server;

static void start_server(void)
{
    ratemap_worker_options options = {sizeof options, .map = ratemap_open_text(POLICIES, NULL)};

    server.limiter = ratemap_worker_create(&options);
    REQUIRE(options.map && server.limiter);
    server.ref = ratemap_worker_acquire(server.limiter, NULL);
    server.base = event_base_new();
}

static void send_frame(struct session *session, uint8_t type, uint8_t flags, const void *payload,
                       size_t length)
{
    uint8_t header[FRAME_HEADER_BYTES] = {
        0, (uint8_t)(length >> 8), (uint8_t)length, type, flags, [8] = type != NGHTTP2_SETTINGS};

    session_receive(session, header, sizeof header);
    session_receive(session, payload, length);
}

/* Stream 1 is left open after its headers. */
static void start_call(struct session *session)
{
    static const char headers[] = "\x83\x86\x01\x01"
                                  "a\x04\x3c/" RATE_LIMIT_SERVICE "/ShouldRateLimit"
                                  "\x0f\x10\x10"
                                  "application/grpc";

    REQUIRE(session_start(session));
    session_receive(session, (const uint8_t *)NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    send_frame(session, NGHTTP2_SETTINGS, 0, "", 0);
    send_frame(session, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, headers, sizeof headers - 1);
    REQUIRE(LIST_FIRST(&session->calls) && !LIST_FIRST(&session->calls)->is_answered);
}

static void send_as_message(struct session *session, const uint8_t *data, size_t size)
{
    uint8_t prefix[] = {0, 0, 0, (uint8_t)(size >> 8), (uint8_t)size};

    send_frame(session, NGHTTP2_DATA, 0, prefix, sizeof prefix);
    send_frame(session, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, data, size);
}

/* Returns how many streams its frames have ended. */
static size_t drain(const struct session *session)
{
    const uint8_t *frame;
    size_t ended = 0;

    for (ssize_t length; (length = nghttp2_session_mem_send(session->channel.http2, &frame)) > 0;)
        ended += length >= FRAME_HEADER_BYTES && frame[3] == NGHTTP2_HEADERS &&
                 (frame[4] & NGHTTP2_FLAG_END_STREAM);
    return ended;
}

static void ignore(evutil_socket_t fd, short events, void *argument)
{
    (void)fd, (void)events, (void)argument;
}

static void run(const uint8_t *data, size_t size, bool is_message)
{
    size_t memory = 0;
    struct session session = {.channel = {&server, .account.total = &memory,
                                          .flush = event_new(server.base, -1, 0, ignore, NULL)}};

    start_call(&session);
    (is_message ? send_as_message : session_receive)(&session, data, size);
    if (is_message || size % 2 == 0) /* the rest end while their calls wait */
        waiting_abort_all(&server);
    REQUIRE(drain(&session) == 1 || !is_message);
    session_tick(&session, 0);
    drain(&session);
    session_end(&session);
    event_free(session.channel.flush);
    REQUIRE(memory == 0 && LIST_EMPTY(&server.waiting));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!server.limiter)
        start_server();
    run(data, size, false);
    if (size <= 16384) /* one frame */
        run(data, size, true);
    return 0;
}
