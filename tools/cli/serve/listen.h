/* Parses the --listen address and opens the listening sockets. */
#pragma once

#include <stdbool.h>

struct endpoint {
    char url[96]; /* with the numeric address and the actual port */
    int port;
};

struct endpoint_text {
    char host[256];   /* a name or an address, without brackets */
    const char *port; /* points into the parsed text */
};

/* Splits ADDR:PORT, without resolving the name. */
bool endpoint_parse(const char *text, struct endpoint_text *parts);

/* Opens `count` sockets that share the connections to one address, or prints an error. */
bool listen_on(const char *text, int *sockets, int count, struct endpoint *bound);
