#include "handle/definitions.h"

#include <stdlib.h>

#define PROBES 4

struct definition {
    ratemap_policy *policy;
    size_t length;
    char text[];
};

static bool is_for(const struct definition *entry, struct span text)
{
    return span_equals((struct span){entry->text, entry->length}, text);
}

ratemap_policy *definitions_find(const struct definitions *definitions, struct span text)
{
    uint64_t first = hash_checksum(text.start, text.length);

    for (uint64_t i = 0; i < PROBES; i++) {
        const struct definition *entry = definitions->slots[(first + i) % DEFINITION_SLOTS];

        if (!entry)
            break;
        if (is_for(entry, text))
            return atomic_load(&entry->policy->view) ? entry->policy : NULL;
    }
    return NULL;
}

void definitions_add(struct definitions *definitions, struct span text, ratemap_policy *policy)
{
    uint64_t first = hash_checksum(text.start, text.length);
    struct definition *added = malloc(sizeof *added + text.length);

    if (!added)
        return;
    definitions->has_any = true;
    added->policy = policy;
    added->length = text.length;
    memcpy(added->text, text.start, text.length);
    for (uint64_t i = 0; i < PROBES; i++) {
        struct definition *found = NULL;

        if (atomic_compare_exchange_strong(&definitions->slots[(first + i) % DEFINITION_SLOTS],
                                           &found, added))
            return; /* NOLINT(clang-analyzer-unix.Malloc): the slot owns it */
        if (is_for(found, text))
            break;
    }
    free(added);
}

void definitions_free(struct definitions *definitions)
{
    for (size_t i = 0; i < DEFINITION_SLOTS; i++)
        free(definitions->slots[i]);
}
