/* TLS on a connected socket, using OpenSSL directly. hiredis has no TLS before 1.0, is often
 * packaged without it, and does not verify host names. */
#pragma once

#include "cluster/redis/io_status.h"
#include "config/redis_settings.h"

extern const bool tls_is_built;

/* Certificates are slow to load, so they are cached until one of their files changes. */
struct tls_context {
    const struct redis_tls_settings *settings;
    struct ssl_ctx_st *loaded;
    uint64_t files_checksum;
};

struct ssl_st;

void tls_context_free(struct tls_context *context);

/* The server's certificate must match `host`, or tls_name if that is set. */
struct ssl_st *tls_start(struct tls_context *context, int fd, const char *host,
                         ratemap_error *fault);
void tls_end(struct ssl_st *session);

enum io_status tls_handshake(struct ssl_st *session, ratemap_error *fault);

/* `length` is the buffer's size on entry and the number of bytes transferred on success. */
enum io_status tls_read(struct ssl_st *session, char *bytes, size_t *length, ratemap_error *fault);
enum io_status tls_write(struct ssl_st *session, const char *bytes, size_t *length,
                         ratemap_error *fault);
