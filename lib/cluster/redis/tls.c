#include "cluster/redis/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

const bool tls_is_built = true;

/* Also clears the thread's error queue, which the host program may use too. */
static const char *take_error_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return reason ? reason : "unknown OpenSSL error";
}

static bool fail_to_load(ratemap_error *fault, const char *key, const char *path)
{
    const char *reason = take_error_reason();

    if (access(path, R_OK) != 0)
        return fail_errno(fault, "read", path);
    return fail(fault, RATEMAP_ERR_CONFIG, "cannot use %s as %s (%s); it must be unencrypted PEM",
                format_path(path).text, key, reason);
}

/* OpenSSL would otherwise prompt on the terminal. */
static int refuse_passphrase(char *passphrase, int capacity, int is_writing, void *context)
{
    (void)passphrase, (void)capacity, (void)is_writing, (void)context;
    return -1;
}

static bool load_authorities(SSL_CTX *loaded, const char *path, ratemap_error *fault)
{
    if (path[0])
        return SSL_CTX_load_verify_locations(loaded, path, NULL) == 1 ||
               fail_to_load(fault, "ca_file", path);
    return SSL_CTX_set_default_verify_paths(loaded) == 1 ||
           fail(fault, RATEMAP_ERR_SYSTEM, "cannot load the system's certificates: %s",
                take_error_reason());
}

static bool load_identity(SSL_CTX *loaded, const struct redis_tls_settings *settings,
                          ratemap_error *fault)
{
    const char *key_file = settings->key_file[0] ? settings->key_file : settings->cert_file;

    if (!settings->cert_file[0])
        return true;
    if (SSL_CTX_use_certificate_chain_file(loaded, settings->cert_file) != 1)
        return fail_to_load(fault, "cert_file", settings->cert_file);
    return (SSL_CTX_use_PrivateKey_file(loaded, key_file, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(loaded) == 1) ||
           fail_to_load(fault, "key_file", key_file);
}

static SSL_CTX *load(const struct redis_tls_settings *settings, ratemap_error *fault)
{
    /* The program may exit while this thread is still in OpenSSL. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);

    SSL_CTX *loaded = SSL_CTX_new(TLS_client_method());
    if (!loaded) {
        fail(fault, RATEMAP_ERR_SYSTEM, "cannot set up TLS: %s", take_error_reason());
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(loaded) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(loaded, TLS1_2_VERSION);
    SSL_CTX_set_verify(loaded, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb(loaded, refuse_passphrase);
    SSL_CTX_set_options(loaded, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(loaded, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    if (load_authorities(loaded, settings->ca_file, fault) &&
        load_identity(loaded, settings, fault))
        return loaded;
    SSL_CTX_free(loaded);
    return NULL;
}

static uint64_t files_checksum(const struct redis_tls_settings *settings)
{
    const char *paths[] = {settings->ca_file, settings->cert_file, settings->key_file};
    int64_t stamps[COUNT_OF(paths)][4] = {{0}};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;

        if (stat(paths[i], &status) != 0)
            continue;
        stamps[i][0] = (int64_t)status.st_ino;
        stamps[i][1] = status.st_size;
        stamps[i][2] = status.st_ctim.tv_sec;
        stamps[i][3] = status.st_ctim.tv_nsec;
    }
    return hash_checksum(stamps, sizeof stamps);
}

void tls_context_free(struct tls_context *context)
{
    if (context->loaded)
        SSL_CTX_free(context->loaded);
    context->loaded = NULL;
}

static bool refresh(struct tls_context *context, ratemap_error *fault)
{
    uint64_t checksum = files_checksum(context->settings);

    if (!context->loaded || checksum != context->files_checksum) {
        tls_context_free(context);
        context->loaded = load(context->settings, fault);
        context->files_checksum = checksum;
    }
    return context->loaded != NULL;
}

/* An IP address must not be sent as the SNI name (RFC 6066, section 3). */
static bool expect_name(SSL *session, const char *name)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name) == 1)
        return true;
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(session, name) == 1 && SSL_set_tlsext_host_name(session, name) == 1;
}

SSL *tls_start(struct tls_context *context, int fd, const char *host, ratemap_error *fault)
{
    const char *name = context->settings->name[0] ? context->settings->name : host;

    if (!refresh(context, fault))
        return NULL;

    SSL *session = SSL_new(context->loaded);
    if (session && SSL_set_fd(session, fd) == 1 && expect_name(session, name))
        return session;
    fail(fault, RATEMAP_ERR_SYSTEM, "cannot set up TLS: %s", take_error_reason());
    SSL_free(session);
    return NULL;
}

void tls_end(SSL *session)
{
    SSL_free(session);
}

static enum io_status fail_in_protocol(const SSL *session, ratemap_error *fault)
{
    long verify_result = SSL_get_verify_result(session);
    bool is_name = verify_result == X509_V_ERR_HOSTNAME_MISMATCH ||
                   verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH;
    const char *reason = take_error_reason();

    if (verify_result == X509_V_OK)
        fail(fault, RATEMAP_ERR_UNREACHABLE, "TLS failed: %s", reason);
    else
        fail(fault, RATEMAP_ERR_UNREACHABLE, "certificate verification failed: %s; check %s",
             X509_verify_cert_error_string(verify_result), is_name ? "url or tls_name" : "ca_file");
    return IO_FAILED;
}

static enum io_status status_of(const SSL *session, int result, ratemap_error *fault)
{
    int number = errno;

    switch (SSL_get_error(session, result)) {
    case SSL_ERROR_NONE:
        return IO_DONE;
    case SSL_ERROR_WANT_READ:
        return IO_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return IO_WANTS_WRITE;
    case SSL_ERROR_ZERO_RETURN:
        return io_fail(fault, 0);
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        return io_fail(fault, number);
    default:
        return fail_in_protocol(session, fault);
    }
}

/* Otherwise status_of could mistake an earlier error for this operation's. */
static void clear_errors(void)
{
    ERR_clear_error();
    errno = 0;
}

enum io_status tls_handshake(SSL *session, ratemap_error *fault)
{
    clear_errors();
    return status_of(session, SSL_connect(session), fault);
}

enum io_status tls_read(SSL *session, char *bytes, size_t *length, ratemap_error *fault)
{
    clear_errors();
    return status_of(session, SSL_read_ex(session, bytes, *length, length), fault);
}

enum io_status tls_write(SSL *session, const char *bytes, size_t *length, ratemap_error *fault)
{
    clear_errors();
    return status_of(session, SSL_write_ex(session, bytes, *length, length), fault);
}
