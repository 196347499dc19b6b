#pragma once

#include <stdbool.h>

struct endpoint {
    char host[64]; /* numeric; an IPv6 address has its brackets */
    int port;
};

struct endpoint_text {
    char host[256];   /* a name or an address, without brackets */
    const char *port; /* within the text */
};

/* Splits ADDR:PORT, and looks nothing up. */
bool endpoint_parse(const char *text, struct endpoint_text *parts);

/* Opens `count` sockets on one address, among which the kernel spreads connections. Says why on
 * stderr if it fails. */
bool listen_on(const char *text, int *sockets, int count, struct endpoint *bound);
