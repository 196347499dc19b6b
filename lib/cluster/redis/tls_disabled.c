/* Replaces tls.c in a build without OpenSSL, where redis_client_new rejects TLS settings. */
#include "cluster/redis/tls.h"

#include <errno.h>

const bool tls_is_built = false;

void tls_context_free(struct tls_context *context)
{
    (void)context;
}

struct ssl_st *tls_start(struct tls_context *context, int fd, const char *host,
                         ratemap_error *fault)
{
    (void)context, (void)fd, (void)host;
    io_fail(fault, ENOTSUP);
    return NULL;
}

void tls_end(struct ssl_st *session)
{
    (void)session;
}

enum io_status tls_handshake(struct ssl_st *session, ratemap_error *fault)
{
    (void)session;
    return io_fail(fault, ENOTSUP);
}

enum io_status tls_read(struct ssl_st *session, char *bytes, size_t *length, ratemap_error *fault)
{
    (void)session, (void)bytes, (void)length;
    return io_fail(fault, ENOTSUP);
}

enum io_status tls_write(struct ssl_st *session, const char *bytes, size_t *length,
                         ratemap_error *fault)
{
    (void)session, (void)bytes, (void)length;
    return io_fail(fault, ENOTSUP);
}
