#include "cluster/lease/key_digest.h"

#include <sha2.h>
#include <string.h>

const bool key_digest_is_available = true;

struct key_digest key_digest_of(const void *key, size_t length)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct key_digest name;
    SHA2_CTX context;

    SHA256Init(&context);
    SHA256Update(&context, key, length);
    SHA256Final(digest, &context);
    memcpy(&name, digest, sizeof name);
    return name;
}
