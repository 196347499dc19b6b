/* What stands for a key in Redis. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first half of the key's SHA-256. Clients choose their keys and the hosts
 * share no secret, so a lesser hash would let one client find another's name. */
struct key_digest {
    uint64_t words[2];
};

/* False in a build without Redis. Its checks can then put nothing to a syncer, even to another
 * process's, and decide as if there were none. */
extern const bool key_digest_is_available;

struct key_digest key_digest_of(const void *key, size_t length);
