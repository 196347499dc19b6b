#include "serve/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "number.h"
#include "output.h"

#define UNIX_PREFIX "unix:"

bool endpoint_parse(const char *text, struct endpoint_text *parts)
{
    const char *colon = strrchr(text, ':');
    bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
    ptrdiff_t length = colon ? colon - text - (bracketed ? 2 : 0) : 0;
    int port;

    if (length == 0 || (size_t)length >= sizeof parts->host ||
        (!bracketed && strchr(text, ':') != colon) || !parse_integer(colon + 1, UINT16_MAX, &port))
        return false;
    snprintf(parts->host, sizeof parts->host, "%.*s", (int)length, text + bracketed);
    parts->port = colon + 1;
    return true;
}

static bool enable(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

/* Writes the actual port into `address`, which matters if that was 0. */
static int bind_socket(struct addrinfo *address, bool shares_port)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && !(enable(fd, SOL_SOCKET, SO_REUSEADDR) && enable(fd, IPPROTO_TCP, TCP_NODELAY) &&
                     (!shares_port || enable(fd, SOL_SOCKET, SO_REUSEPORT)) &&
                     bind(fd, address->ai_addr, address->ai_addrlen) == 0 &&
                     getsockname(fd, address->ai_addr, &address->ai_addrlen) == 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* A server that was killed leaves its socket's file, which then refuses connections. */
static bool is_stale(const struct sockaddr_un *address)
{
    struct stat status;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_refused = fd >= 0 && lstat(address->sun_path, &status) == 0 &&
                      S_ISSOCK(status.st_mode) &&
                      connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
                      errno == ECONNREFUSED;

    if (fd >= 0)
        close(fd);
    return is_refused;
}

/* Unix sockets have no SO_REUSEPORT, so the workers share one. */
static bool listen_on_path(const char *text, int *sockets, int count, struct endpoint *bound)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = text + strlen(UNIX_PREFIX);

    if (!path[0] || strlen(path) >= sizeof address.sun_path)
        return print_error("cannot listen on %s: the path must have 1 to %zu bytes", text,
                           sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path) + 1);
    if (is_stale(&address))
        unlink(path);

    sockets[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = sockets[0] >= 0 && bind(sockets[0], (struct sockaddr *)&address, sizeof address) == 0;
    bound->path = ok ? path : NULL;
    ok = ok && listen(sockets[0], SOMAXCONN) == 0;
    for (int i = 1; ok && i < count; i++) {
        sockets[i] = fcntl(sockets[0], F_DUPFD_CLOEXEC, 0);
        ok = sockets[i] >= 0;
    }
    if (!ok)
        return print_error("cannot listen on %s: %s", text, strerror(errno));
    snprintf(bound->url, sizeof bound->url, "%s", text);
    return true;
}

static bool is_loopback(const char *host)
{
    return strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0 ||
           strncmp(host, "::ffff:127.", strlen("::ffff:127.")) == 0;
}

void endpoint_remove(const struct endpoint *endpoint)
{
    if (endpoint->path)
        unlink(endpoint->path);
}

bool listen_on(const char *option, const char *text, int *sockets, int count,
               struct endpoint *bound)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *address;
    char host[64] = "", port[sizeof "65535"] = "";

    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return listen_on_path(text, sockets, count, bound);
    if (!endpoint_parse(text, &bound->given))
        return print_error(
            "--%s \"%s\" must be ADDR:PORT, like 127.0.0.1:8080 or [::1]:8080, or unix:PATH",
            option, text);
    int failure = getaddrinfo(bound->given.host, bound->given.port, &hints, &address);
    if (failure)
        return print_error("cannot listen on %s: %s", text, gai_strerror(failure));

    /* SO_REUSEPORT would let a second server share the port silently. A plain bind fails. */
    int probe = bind_socket(address, false);
    bool ok = probe >= 0;
    for (int i = 0; ok && i < count; i++) {
        sockets[i] = bind_socket(address, true);
        ok = sockets[i] >= 0 && listen(sockets[i], SOMAXCONN) == 0;
    }
    if (!ok)
        print_error("cannot listen on %s: %s", text, strerror(errno));
    if (probe >= 0)
        close(probe);

    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    freeaddrinfo(address);
    snprintf(bound->url, sizeof bound->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s",
             host, port);
    parse_integer(port, UINT16_MAX, &bound->port);
    bound->is_loopback = is_loopback(host);
    return ok;
}
