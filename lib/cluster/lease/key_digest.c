#include "cluster/lease/key_digest.h"

#include <sha2.h>
#include <string.h>

const bool key_names_are_built = true;

struct key_name key_name_of(const void *key, size_t length)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct key_name name;
    SHA2_CTX context;

    SHA256Init(&context);
    SHA256Update(&context, key, length);
    SHA256Final(digest, &context);
    memcpy(&name, digest, sizeof name);
    return name;
}
