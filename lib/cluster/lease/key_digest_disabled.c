/* Replaces key_digest.c in a build without Redis, where key_digest_of is never called. */
#include "cluster/lease/key_digest.h"

const bool key_digest_is_available = false;

struct key_digest key_digest_of(const void *key, size_t length)
{
    (void)key, (void)length;
    return (struct key_digest){{0}};
}
