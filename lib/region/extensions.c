#include "region/extensions.h"

#include <stdlib.h>

static const char *const feature_names[EXTENSION_TYPES] = {
    [EXTENSION_DENIAL_LOG] = "denial log",
    [EXTENSION_RECORDS] = "overrides, credits and bans",
    [EXTENSION_CALENDAR] = "calendar windows",
    [EXTENSION_BAN] = "automatic bans",
    [EXTENSION_HTTP] = "HTTP options",
    [EXTENSION_FAIR_SHARE] = "fair share",
    [EXTENSION_WAIT] = "max_wait",
    [EXTENSION_OWNERS] = "permit owners",
    [EXTENSION_DYNAMIC] = "dynamic policies",
};

const struct extension *extension_next(const struct catalog *catalog,
                                       const struct extension *extension)
{
    const struct extension_list *list = extensions_of(catalog);
    const char *first = (const char *)(list + 1);
    const char *next = extension ? (const char *)extension + extension->bytes : first;

    return next < first + list->bytes ? (const void *)next : NULL;
}

const struct extension *extension_find(const struct catalog *catalog, enum extension_type type,
                                       const struct catalog_entry *entry, unsigned flags)
{
    uint64_t policy = entry ? (uint64_t)(entry - catalog->entries) + 1 : 0;

    FOR_EACH_EXTENSION (each, catalog) {
        if (each->type == type && each->policy == policy &&
            (each->flags & EXTENSION_PREVIOUS) == flags)
            return each;
    }
    return NULL;
}

const void *extension_payload(const struct catalog *catalog, enum extension_type type,
                              const struct catalog_entry *entry, unsigned flags)
{
    const struct extension *found = extension_find(catalog, type, entry, flags);

    return found ? found->payload : NULL;
}

const struct extension *extension_find_unknown(const struct catalog *catalog)
{
    FOR_EACH_EXTENSION (each, catalog) {
        if (each->type >= EXTENSION_TYPES && !(each->flags & EXTENSION_OPTIONAL))
            return each;
    }
    return NULL;
}

static struct catalog *grow(struct catalog *catalog, uint64_t list_bytes)
{
    struct catalog *grown =
        realloc(catalog, extensions_offset(catalog) + sizeof(struct extension_list) + list_bytes);

    if (!grown)
        free(catalog);
    return grown;
}

struct catalog *extensions_start(struct catalog *catalog)
{
    if (catalog && (catalog = grow(catalog, 0))) {
        char *end = (char *)catalog + catalog_bytes(catalog);
        memset(end, 0, (size_t)((char *)(extensions_of(catalog) + 1) - end));
    }
    return catalog;
}

struct catalog *extension_add(struct catalog *catalog, struct extension header, const void *payload,
                              size_t payload_bytes)
{
    header.bytes = (uint32_t)(sizeof header + payload_bytes);
    if (!catalog || !(catalog = grow(catalog, extensions_of(catalog)->bytes + header.bytes)))
        return NULL;

    struct extension_list *list = extensions_of(catalog);
    char *end = (char *)(list + 1) + list->bytes;

    if (header.type < EXTENSION_TYPES)
        span_copy(header.feature, sizeof header.feature, span_of(feature_names[header.type]));
    memcpy(mempcpy(end, &header, sizeof header), payload, payload_bytes);
    list->bytes += header.bytes;
    catalog->needs_extensions |= !(header.flags & EXTENSION_OPTIONAL);
    return catalog;
}

void extensions_drop_previous(struct catalog *catalog)
{
    FOR_EACH_EXTENSION (each, catalog) {
        /* It keeps its place, so that the catalog keeps its size. */
        if (each->flags & EXTENSION_PREVIOUS)
            *(struct extension *)each = (struct extension){.bytes = each->bytes};
    }
}

bool extensions_are_well_formed(const struct catalog *catalog)
{
    const struct extension_list *list = extensions_of(catalog);

    for (uint64_t at = 0; at < list->bytes;) {
        const struct extension *each = (const void *)((const char *)(list + 1) + at);

        if (list->bytes - at < sizeof *each || each->bytes < sizeof *each ||
            each->bytes % sizeof(uint64_t) != 0 || each->bytes > list->bytes - at ||
            each->policy > catalog->count || each->feature[sizeof each->feature - 1] != '\0')
            return false;
        at += each->bytes;
    }
    return true;
}
