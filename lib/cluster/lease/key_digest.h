/* The digest that identifies a key in Redis. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first half of the key's SHA-256. Clients choose their keys and the hosts share no secret, so
 * a weaker hash would let one client construct a collision with another's key. */
struct key_digest {
    uint64_t words[2];
};

/* False in a build without Redis. Its checks cannot send requests to any syncer, not even another
 * process's, and behave as if there were none. */
extern const bool key_digest_is_available;

struct key_digest key_digest_of(const void *key, size_t length);
