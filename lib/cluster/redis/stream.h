/* Bytes to and from one server, without blocking: over TCP, TLS or a Unix socket. */
#pragma once

#include <sys/types.h>

#include "cluster/redis/tls.h"

/* A read with this much room takes a whole TLS record, and so leaves nothing that poll misses. */
#define STREAM_READ_BYTES 16384

enum stream_state { STREAM_CLOSED, STREAM_CONNECTING, STREAM_HANDSHAKING, STREAM_OPEN };

struct stream {
    enum stream_state state;
    int fd;
    short poll_events; /* the poll events that opening waits for */
    pid_t owner_pid;
    struct redis_address address;
    struct tls_context *tls; /* NULL for none */
    struct ssl_st *session;

    /* What the host's name resolved to. */
    struct addrinfo *candidates;
    unsigned candidate_count, attempt, tried;
};

/* Starts with the host's address number `turn`, so that retries get past one that never answers.
 * Call stream_close afterwards, also on failure. */
bool stream_open(struct stream *stream, const struct redis_address *address,
                 struct tls_context *tls, unsigned attempt, ratemap_error *fault);

/* Goes on opening, once poll has reported something. */
bool stream_advance(struct stream *stream, ratemap_error *fault);

/* `length` is how many bytes to try, and then how many were done. */
enum io_status stream_read(struct stream *stream, char *bytes, size_t *length,
                           ratemap_error *fault);
enum io_status stream_write(struct stream *stream, const char *bytes, size_t *length,
                            ratemap_error *fault);

void stream_close(struct stream *stream);
