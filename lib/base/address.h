/* IP addresses in a canonical form. An IPv4-mapped IPv6 address becomes the IPv4 address. */
#pragma once

#include "base/span.h"

#define IPV4_BITS 32
#define IPV6_BITS 128

enum family { FAMILY_NONE, FAMILY_UNIX, FAMILY_IPV4, FAMILY_IPV6 };

/* Addresses can be ordered with memcmp. Unused bytes are zero. */
struct address {
    uint8_t family;
    uint8_t bytes[IPV6_BITS / 8];
};

struct sockaddr;

/* These return FAMILY_NONE if the input is not an address. */
struct address address_of_socket(const struct sockaddr *socket);
struct address address_read(struct span text);

/* Also accepts a port, brackets or a zone, as proxies and logs write them. */
struct address address_read_hop(struct span text);

unsigned address_bits(const struct address *address);

/* Clears all but the first `bits` bits. */
struct address address_masked(struct address address, unsigned bits);

/* These write "192.0.2.7", "2001:db8::/64" or "unix", and return the end of the text. They need
 * room for 43 bytes, and add no NUL. */
char *address_put(char *out, const struct address *address, unsigned bits);
char *address_put_ipv4(char *out, const uint8_t bytes[IPV4_BITS / 8]);
