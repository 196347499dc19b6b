#include "replay/clients.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "replay/memory.h"

#define FIRST_SLOT_COUNT 1024

struct client_slot {
    uint32_t hash;
    uint32_t number; /* the client's index plus 1; 0 in a free slot */
};

static void add_slots(struct clients *clients)
{
    size_t count = clients->slots ? 2 * clients->slot_count : FIRST_SLOT_COUNT;
    struct client_slot *slots = allocate(count, sizeof *slots);

    /* Clients choose their keys, so they must not know which of them collide. */
    if (!clients->slots && getrandom(&clients->seed, sizeof clients->seed, 0) < 0)
        clients->seed = (uintptr_t)slots;

    for (size_t i = 0; clients->slots && i < clients->slot_count; i++) {
        if (clients->slots[i].number == 0)
            continue;

        size_t at = clients->slots[i].hash & (count - 1);
        while (slots[at].number != 0)
            at = (at + 1) & (count - 1);
        slots[at] = clients->slots[i];
    }
    free(clients->slots);
    clients->slots = slots;
    clients->slot_count = count;
}

static void add_client(struct clients *clients, uint16_t policy, ratemap_text key)
{
    clients->all =
        with_room(clients->all, &clients->capacity, clients->count + 1, sizeof *clients->all);
    clients->keys =
        with_room(clients->keys, &clients->keys_capacity, clients->keys_length + key.length, 1);

    clients->all[clients->count++] = (struct client){
        .key_at = clients->keys_length, .key_length = (uint16_t)key.length, .policy = policy};
    memcpy(clients->keys + clients->keys_length, key.start, key.length);
    clients->keys_length += key.length;
}

uint32_t clients_find(struct clients *clients, uint16_t policy, ratemap_text key)
{
    if (2 * clients->count >= clients->slot_count)
        add_slots(clients);

    uint32_t hash = (uint32_t)XXH3_64bits_withSeed(key.start, key.length, clients->seed + policy);
    for (size_t at = hash;; at++) {
        struct client_slot *slot = &clients->slots[at & (clients->slot_count - 1)];
        if (slot->number == 0) {
            add_client(clients, policy, key);
            *slot = (struct client_slot){hash, (uint32_t)clients->count};
        }
        if (slot->hash != hash)
            continue;

        const struct client *client = &clients->all[slot->number - 1];
        if (client->policy == policy && client->key_length == key.length &&
            memcmp(clients->keys + client->key_at, key.start, key.length) == 0)
            return slot->number - 1;
    }
}

void clients_free(struct clients *clients)
{
    free(clients->all);
    free(clients->keys);
    free(clients->slots);
}
