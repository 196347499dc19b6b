/* A host's address, in one form however it was spelled: an IPv4-mapped address is the IPv4 one. */
#pragma once

#include "base/span.h"

#define IPV4_BITS 32
#define IPV6_BITS 128

enum family { FAMILY_NONE, FAMILY_UNIX, FAMILY_IPV4, FAMILY_IPV6 };

/* memcmp puts them in order. Unused bytes are zero. */
struct address {
    uint8_t family;
    uint8_t bytes[IPV6_BITS / 8];
};

struct sockaddr;

/* These give FAMILY_NONE for what is no address. */
struct address address_of_socket(const struct sockaddr *socket);
struct address address_read(struct span text);

/* As proxies and logs write it: perhaps with a port, brackets or a zone. */
struct address address_read_hop(struct span text);

unsigned address_bits(const struct address *address);

/* With all but its first `bits` cleared. */
struct address address_masked(struct address address, unsigned bits);

/* "192.0.2.7", "2001:db8::/64" or "unix". These need room for 43 bytes, add no NUL, and return the
 * end of the text. */
char *address_put(char *out, const struct address *address, unsigned bits);
char *address_put_ipv4(char *out, const uint8_t bytes[IPV4_BITS / 8]);
