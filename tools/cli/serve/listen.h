/* Parses the addresses of --listen, --envoy and --admin, and opens the listening sockets. */
#pragma once

#include <stdbool.h>

struct endpoint_text {
    char host[256];   /* a name or an address, without brackets */
    const char *port; /* points into the parsed text */
};

struct endpoint {
    char url[128];    /* with the numeric address and the actual port; or unix:PATH */
    int port;         /* 0 for a Unix socket */
    const char *path; /* of a Unix socket that this process has created; or NULL */
    bool is_loopback;
    struct endpoint_text given;
};

/* Splits ADDR:PORT, without resolving the name. */
bool endpoint_parse(const char *text, struct endpoint_text *parts);

/* Opens `count` sockets that share the connections to one address, or prints an error that names
 * `option`. `bound` must start as zeros. */
bool listen_on(const char *option, const char *text, int *sockets, int count,
               struct endpoint *bound);

/* Removes a Unix socket's file. */
void endpoint_remove(const struct endpoint *endpoint);
