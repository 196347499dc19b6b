/* As in a region, keys are compared by fingerprint, which saves two of a lookup's three cache
 * misses. Among a billion clients, the chance of any 96-bit collision is below 1 in 10^11.
 */
#include "replay/client_table.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "replay/alloc.h"

#define FIRST_SLOT_COUNT 1024

/* Odd, so that the same key hashes differently under each policy. */
#define POLICY_STRIDE UINT64_C(0x9e3779b97f4a7c15)

struct client_slot {
    uint64_t hash;
    uint32_t check;
    uint32_t number; /* the client's index plus 1; 0 in a free slot */
};

static void grow_table(struct client_table *clients)
{
    size_t count = clients->slots ? 2 * clients->slot_count : FIRST_SLOT_COUNT;
    struct client_slot *slots = xcalloc(count, sizeof *slots);

    /* Clients choose their keys, so the hash is keyed to prevent hash flooding. */
    if (!clients->slots && getentropy(clients->secret, sizeof clients->secret) != 0)
        XXH3_generateSecret_fromSeed(clients->secret, (uintptr_t)slots);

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

static void add_client(struct client_table *clients, uint16_t policy, ratemap_text key)
{
    clients->all =
        array_reserve(clients->all, &clients->capacity, clients->count + 1, sizeof *clients->all);
    clients->keys =
        array_reserve(clients->keys, &clients->keys_capacity, clients->keys_length + key.length, 1);

    clients->all[clients->count++] = (struct client){
        .key_offset = clients->keys_length, .key_length = (uint16_t)key.length, .policy = policy};
    memcpy(clients->keys + clients->keys_length, key.start, key.length);
    clients->keys_length += key.length;
}

void client_table_start_lookup(struct client_table *clients, struct client_lookup *lookup,
                               uint16_t policy, ratemap_text key)
{
    if (2 * clients->count >= clients->slot_count)
        grow_table(clients);

    XXH128_hash_t both =
        XXH3_128bits_withSecret(key.start, key.length, clients->secret, sizeof clients->secret);
    lookup->hash = both.low64 + policy * POLICY_STRIDE;
    lookup->check = (uint32_t)both.high64;
    lookup->policy = policy;
    lookup->key_length = (uint16_t)key.length;
    memcpy(lookup->key, key.start, key.length);
    __builtin_prefetch(&clients->slots[lookup->hash & (clients->slot_count - 1)]);
}

uint32_t client_table_finish_lookup(struct client_table *clients,
                                    const struct client_lookup *lookup)
{
    for (size_t at = lookup->hash;; at++) {
        struct client_slot *slot = &clients->slots[at & (clients->slot_count - 1)];
        if (slot->number == 0) {
            add_client(clients, lookup->policy, (ratemap_text){lookup->key, lookup->key_length});
            *slot = (struct client_slot){lookup->hash, lookup->check, (uint32_t)clients->count};
        }
        if (slot->hash == lookup->hash && slot->check == lookup->check)
            return slot->number - 1;
    }
}

uint32_t client_table_add(struct client_table *clients, uint16_t policy, ratemap_text key)
{
    struct client_lookup lookup;

    client_table_start_lookup(clients, &lookup, policy, key);
    return client_table_finish_lookup(clients, &lookup);
}

void client_table_free(struct client_table *clients)
{
    free(clients->all);
    free(clients->keys);
    free(clients->slots);
}
