/* A set of IP addresses and CIDR ranges, for `trusted_proxies` and `exempt`. */
#pragma once

#include <stdio.h>

#include "base/address.h"
#include "config/ini.h"

struct network {
    struct address first;
    uint8_t bits;
};

/* Parses "192.0.2.7", "10.0.0.0/8" or "unix". */
bool network_read(struct span text, struct network *network);
bool network_contains(const struct network *network, const struct address *address);
struct formatted format_network(const struct network *network);

/* Sorted by address. No range contains another, so lookup is a binary search. */
struct networks {
    struct network *list;
    size_t count;
};

/* Parses "10.0.0.0/8, ::1, unix" or "none". The caller frees `list`, even after a failure. */
bool entry_networks(const struct source *source, const struct entry *entry,
                    struct networks *networks);

/* A NAT64 address is also looked up as the IPv4 address that it stands for. */
bool networks_contain(const struct networks *networks, const struct address *address);

/* Prints a `struct networks` in its normal form, which is part of the region format. */
void networks_print(FILE *out, const void *networks);
