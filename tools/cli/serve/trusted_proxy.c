#include "serve/trusted_proxy.h"

#include <string.h>

#include "text_of.h"

/* An address that is reserved for documentation, and so is no proxy. */
#define SAMPLE_CLIENT "192.0.2.1"

/* The library asks only for the `client_ip_header`. */
static bool next_sample_hop(void *unused, const char *name, size_t *cursor, ratemap_text *value)
{
    const char *hop = strcmp(name, "forwarded") == 0 ? "for=" SAMPLE_CLIENT : SAMPLE_CLIENT;

    (void)unused;
    *value = text_of(hop);
    return (*cursor)++ == 0;
}

/* A proxy is not trusted if a client that it names still gets the proxy's own key. */
int untrusted_peer_key(const ratemap *map, ratemap_http_request request, char key[RATEMAP_KEY_MAX])
{
    char own[RATEMAP_ADDRESS_KEY_SIZE];
    bool is_sample = ratemap_address_text_key(map, request.peer_text, own) > 0 &&
                     strcmp(own, SAMPLE_CLIENT) == 0;

    request.next_header = next_sample_hop;

    int length = ratemap_http_key(map, &request, (ratemap_text){"", 0}, key);
    bool names_sample =
        length == strlen(SAMPLE_CLIENT) && !memcmp(key, SAMPLE_CLIENT, (size_t)length);
    return length < 0 || (names_sample && !is_sample) ? 0 : length;
}
