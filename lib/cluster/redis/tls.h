/* TLS on a connected socket, by OpenSSL itself: hiredis has none before 1.0, is often packaged
 * without it since, and checks no host name. */
#pragma once

#include "cluster/redis/io_status.h"
#include "config/redis_settings.h"

extern const bool tls_is_built;

/* The certificates, which are slow to load and so are kept until one of their files changes. */
struct tls_context {
    const struct redis_tls_settings *settings;
    struct ssl_ctx_st *loaded;
    uint64_t files_checksum;
};

struct ssl_st;

void tls_context_free(struct tls_context *context);

/* The server must prove that it is `host`, or the settings' name if there is one. */
struct ssl_st *tls_start(struct tls_context *context, int fd, const char *host,
                         ratemap_error *fault);
void tls_end(struct ssl_st *session);

enum io_status tls_handshake(struct ssl_st *session, ratemap_error *fault);

/* `length` is how many bytes to try, and then how many were done. */
enum io_status tls_read(struct ssl_st *session, char *bytes, size_t *length, ratemap_error *fault);
enum io_status tls_write(struct ssl_st *session, const char *bytes, size_t *length,
                         ratemap_error *fault);
