/* A hash table of the clients in a log. A client is one key of one policy, identified by index. */
#pragma once

#include <ratemap.h>

#define NO_LIMIT UINT64_MAX

struct client {
    size_t key_offset;
    uint16_t key_length;
    uint16_t policy;
    uint32_t charges; /* a route may charge one key twice */

    uint32_t requests;
    uint32_t denied;
    uint64_t required_limit; /* the smallest N that admits all its requests, or NO_LIMIT */
};

/* Initialize to zero. */
struct client_table {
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

/* A lookup has two steps, so that the caller can do other work while the slot is prefetched. The
 * second step adds the client if it is new, and returns its index. */
void client_table_start_lookup(struct client_table *clients, struct client_lookup *lookup,
                               uint16_t policy, ratemap_text key);
uint32_t client_table_finish_lookup(struct client_table *clients,
                                    const struct client_lookup *lookup);

/* Both steps at once. The key has at most RATEMAP_KEY_MAX bytes. */
uint32_t client_table_add(struct client_table *clients, uint16_t policy, ratemap_text key);

static inline ratemap_text client_key(const struct client_table *clients,
                                      const struct client *client)
{
    return (ratemap_text){clients->keys + client->key_offset, client->key_length};
}

void client_table_free(struct client_table *clients);
