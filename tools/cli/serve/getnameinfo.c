/* libevent 2.1 exits if getnameinfo fails for a client, and only glibc's accepts a Unix socket.
 * With another C library, this definition takes its place. The command asks only for numeric names.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

__attribute__((visibility("default"))) int getnameinfo(const struct sockaddr *address,
                                                       socklen_t length, char *host,
                                                       socklen_t host_size, char *port,
                                                       socklen_t port_size, int flags)
{
    const struct sockaddr_in *ipv4 = (const void *)address;
    const struct sockaddr_in6 *ipv6 = (const void *)address;
    char name[INET6_ADDRSTRLEN] = "localhost";
    in_port_t number = 0;

    if (flags & NI_NAMEREQD)
        return EAI_NONAME;
    if (address->sa_family == AF_INET && length >= sizeof *ipv4) {
        inet_ntop(AF_INET, &ipv4->sin_addr, name, sizeof name);
        number = ipv4->sin_port;
    } else if (address->sa_family == AF_INET6 && length >= sizeof *ipv6) {
        inet_ntop(AF_INET6, &ipv6->sin6_addr, name, sizeof name);
        number = ipv6->sin6_port;
    } else if (address->sa_family != AF_UNIX) {
        return EAI_FAMILY;
    }
    if ((host && (socklen_t)snprintf(host, host_size, "%s", name) >= host_size) ||
        (port && (socklen_t)snprintf(port, port_size, "%u", ntohs(number)) >= port_size))
        return EAI_OVERFLOW;
    return 0;
}
