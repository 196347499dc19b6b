#include "serve/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "number.h"
#include "text.h"

struct address {
    struct sockaddr_storage storage;
    socklen_t length;
};

bool endpoint_parse(const char *text, struct endpoint_text *parts)
{
    const char *colon = strrchr(text, ':');
    bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
    ptrdiff_t length = colon ? colon - text - (bracketed ? 2 : 0) : 0;
    int port;

    if (length == 0 || (size_t)length >= sizeof parts->host ||
        (!bracketed && strchr(text, ':') != colon) || !parse_whole(colon + 1, UINT16_MAX, &port))
        return false;
    snprintf(parts->host, sizeof parts->host, "%.*s", (int)length, text + bracketed);
    parts->port = colon + 1;
    return true;
}

static bool resolve(const char *text, struct address *address)
{
    struct endpoint_text parts;

    if (!endpoint_parse(text, &parts))
        return complain("--listen \"%s\" must be ADDR:PORT, like 127.0.0.1:8080 or [::1]:8080",
                        text);

    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    int failure = getaddrinfo(parts.host, parts.port, &hints, &found);
    if (failure)
        return complain("cannot listen on %s: %s", text, gai_strerror(failure));
    address->length = found->ai_addrlen;
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

static bool enable(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

/* Fills in the port, if it was 0. */
static int bind_socket(struct address *address, bool shares_port)
{
    struct sockaddr *name = (struct sockaddr *)&address->storage;
    int fd = socket(name->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 &&
        !(enable(fd, SOL_SOCKET, SO_REUSEADDR) && enable(fd, IPPROTO_TCP, TCP_NODELAY) &&
          (!shares_port || enable(fd, SOL_SOCKET, SO_REUSEPORT)) &&
          bind(fd, name, address->length) == 0 && getsockname(fd, name, &address->length) == 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static struct endpoint endpoint_of(const struct address *address)
{
    struct endpoint endpoint = {0};
    char host[sizeof endpoint.host - 2] = "", port[sizeof "65535"] = "";

    getnameinfo((const struct sockaddr *)&address->storage, address->length, host, sizeof host,
                port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(endpoint.host, sizeof endpoint.host, strchr(host, ':') ? "[%s]" : "%s", host);
    parse_whole(port, UINT16_MAX, &endpoint.port);
    return endpoint;
}

bool listen_on(const char *text, int *sockets, int count, struct endpoint *bound)
{
    struct address address = {0};
    if (!resolve(text, &address))
        return false;

    /* SO_REUSEPORT would let a second server join the first in silence; a plain bind does not. */
    int probe = bind_socket(&address, false);
    bool ok = probe >= 0;

    for (int i = 0; ok && i < count; i++) {
        sockets[i] = bind_socket(&address, true);
        ok = sockets[i] >= 0 && listen(sockets[i], SOMAXCONN) == 0;
    }
    if (!ok)
        complain("cannot listen on %s: %s", text, strerror(errno));
    if (probe >= 0)
        close(probe);
    *bound = endpoint_of(&address);
    return ok;
}
