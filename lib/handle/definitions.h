/* The definitions that a map has read, so that using one again costs only a hash lookup.
 *
 * An entry is complete before a CAS publishes it, and then stays as it is until the map is freed.
 * So a reader needs only an acquire load. A definition that finds no room is read each time.
 */
#pragma once

#include "handle/handles.h"

#define DEFINITION_SLOTS 256

struct definitions {
    atomic_bool has_any;
    struct definition *_Atomic slots[DEFINITION_SLOTS];
};

/* Returns NULL if the text is unknown, or its policy has been removed. */
ratemap_policy *definitions_find(const struct definitions *definitions, struct span text);

void definitions_add(struct definitions *definitions, struct span text, ratemap_policy *policy);
void definitions_free(struct definitions *definitions);
