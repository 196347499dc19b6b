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
    uint64_t seed;
};

/* Adds the client if it is new. */
uint32_t clients_find(struct clients *clients, uint16_t policy, ratemap_text key);

static inline ratemap_text client_key(const struct clients *clients, const struct client *client)
{
    return (ratemap_text){clients->keys + client->key_at, client->key_length};
}

void clients_free(struct clients *clients);
