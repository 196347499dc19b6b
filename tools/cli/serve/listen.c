#include "serve/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "number.h"
#include "output.h"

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

bool listen_on(const char *text, int *sockets, int count, struct endpoint *bound)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *address;
    struct endpoint_text parts;
    char host[64] = "", port[sizeof "65535"] = "";

    if (!endpoint_parse(text, &parts))
        return print_error("--listen \"%s\" must be ADDR:PORT, like 127.0.0.1:8080 or [::1]:8080",
                           text);
    int failure = getaddrinfo(parts.host, parts.port, &hints, &address);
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
    return ok;
}
