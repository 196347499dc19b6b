/* The clients of a log. A client is one key of one policy, and is known by its index. */
#pragma once

#include <ratemap.h>

#define NO_LIMIT UINT64_MAX

struct client {
    size_t key_at;
    uint16_t key_length;
    uint16_t policy;
    uint32_t charges; /* a route may charge one key twice */

    uint32_t requests;
    uint32_t denied;
    uint64_t needs; /* the smallest N that denies it nothing; or NO_LIMIT */
};

/* Start with all zero. */
struct clients {
    struct client *all;
    size_t count, capacity;

    char *keys;
    size_t keys_length, keys_capacity;

    struct client_slot *slots;
    size_t slot_count;
    unsigned char secret[192];
};

struct client_lookup {
    uint64_t hash;
    uint32_t check;
    uint16_t policy;
    uint16_t key_length;
    char key[RATEMAP_KEY_MAX];
};

/* A lookup has two halves, so that other work can be done while its slot comes from memory. The
 * second adds the client if it is new. */
void clients_start_lookup(struct clients *clients, struct client_lookup *lookup, uint16_t policy,
                          ratemap_text key);
uint32_t clients_end_lookup(struct clients *clients, const struct client_lookup *lookup);

static inline ratemap_text client_key(const struct clients *clients, const struct client *client)
{
    return (ratemap_text){clients->keys + client->key_at, client->key_length};
}

void clients_free(struct clients *clients);
