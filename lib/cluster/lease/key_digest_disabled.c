/* In place of key_name.c, in a build without Redis. No name is ever asked for. */
#include "cluster/lease/key_digest.h"

const bool key_names_are_built = false;

struct key_name key_name_of(const void *key, size_t length)
{
    (void)key, (void)length;
    return (struct key_name){{0}};
}
