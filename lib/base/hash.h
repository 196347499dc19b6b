/* XXH3, for keys and for checksums. Both results are stored in regions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL

/* Forces reads by memcpy. xxHash 0.8.1's default for gcc on arm64 breaks strict aliasing, so a key
 * could be hashed before it is stored. */
#define XXH_FORCE_MEMORY_ACCESS 0
#include <xxhash.h>

#define HASH_SECRET_BYTES 192

/* XXH3 hashes a key of up to this length in a few instructions. */
#define HASH_SHORT_BYTES 16

/* Clients choose their keys, so the whole secret is random. With only a random seed, XXH3 has
 * collisions that work for every seed. */
static inline uint64_t hash_key(const uint8_t secret[HASH_SECRET_BYTES], const void *key,
                                size_t length)
{
    return XXH3_64bits_withSecret(key, length, secret, HASH_SECRET_BYTES);
}

static inline uint64_t hash_checksum(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}
