/* A client's address as a key. One IPv6 client has a whole prefix to choose addresses from. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "limiter/map.h"

#define IPV6_BITS 128

static int write_ipv4(const void *address, char *key)
{
    inet_ntop(AF_INET, address, key, RATEMAP_ADDRESS_KEY_SIZE);
    return (int)strlen(key);
}

static int write_ipv6(struct in6_addr address, unsigned prefix, char *key)
{
    char text[INET6_ADDRSTRLEN];

    for (unsigned bit = prefix; bit < IPV6_BITS; bit++)
        address.s6_addr[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    inet_ntop(AF_INET6, &address, text, sizeof text);
    if (prefix == IPV6_BITS)
        return snprintf(key, RATEMAP_ADDRESS_KEY_SIZE, "%s", text);
    return snprintf(key, RATEMAP_ADDRESS_KEY_SIZE, "%s/%u", text, prefix);
}

int ratemap_address_key(const ratemap *map, const struct sockaddr *address,
                        char key[RATEMAP_ADDRESS_KEY_SIZE])
{
    struct in6_addr ipv6;

    if (!map || !address || !key)
        return RATEMAP_ERR_ARGUMENT;
    if (address->sa_family == AF_INET)
        return write_ipv4((const char *)address + offsetof(struct sockaddr_in, sin_addr), key);
    if (address->sa_family != AF_INET6)
        return RATEMAP_ERR_ARGUMENT;

    memcpy(&ipv6, (const char *)address + offsetof(struct sockaddr_in6, sin6_addr), sizeof ipv6);
    if (IN6_IS_ADDR_V4MAPPED(&ipv6))
        return write_ipv4(&ipv6.s6_addr[12], key);
    return write_ipv6(ipv6, map_http(map).ipv6_prefix, key);
}
