#include "region/catalog_routes.h"

#include <stdlib.h>
#include <string.h>

#include "config/sections.h"

const struct catalog_route *catalog_find_route(const struct catalog *catalog, const char *name)
{
    const struct catalog_route *routes = catalog_routes(catalog);

    for (uint32_t i = 0; i < catalog->route_count; i++) {
        if (strcmp(routes[i].name, name) == 0)
            return &routes[i];
    }
    return NULL;
}

static bool texts_are_printable(const struct catalog *catalog)
{
    const unsigned char *text = (const unsigned char *)catalog_text(catalog, 0);

    for (uint32_t i = 0; i < catalog->text_bytes; i++) {
        if (text[i] > '~' || (text[i] < ' ' && text[i] != '\n' && text[i] != '\0'))
            return false;
    }
    return text[catalog->text_bytes - 1] == '\0';
}

bool catalog_routes_are_valid(const struct catalog *catalog)
{
    const struct catalog_route *routes = catalog_routes(catalog);

    if (catalog->text_bytes == 0)
        return catalog->route_count == 0;
    if (!texts_are_printable(catalog))
        return false;

    size_t used = strlen(catalog_proxies(catalog)) + 1;
    for (const struct catalog_route *route = routes; route < routes + catalog->route_count;
         route++) {
        if (route->text_offset != used || used == catalog->text_bytes ||
            !is_name((struct span){route->name, strnlen(route->name, sizeof route->name)}) ||
            catalog_find_route(catalog, route->name) != route)
            return false;
        used += strlen(catalog_text(catalog, route->text_offset)) + 1;
    }
    return used == catalog->text_bytes;
}

/* Their order is their meaning, so they cannot be merged: they are all the file's, or all kept. */
struct route_source {
    const struct config *config; /* NULL to keep the live ones */
    const struct catalog *live;
};

static const char *name_at(struct route_source from, size_t index)
{
    return from.config ? from.config->routes[index].name : catalog_routes(from.live)[index].name;
}

static const char *text_at(struct route_source from, size_t index)
{
    return from.config ? from.config->routes[index].text
                       : catalog_text(from.live, catalog_routes(from.live)[index].text_offset);
}

static void fill(struct catalog *next, struct route_source from, const char *proxies, uint64_t *end)
{
    struct catalog_route *routes = (struct catalog_route *)&next->entries[next->count];
    char *start = (char *)&routes[next->route_count], *text = stpcpy(start, proxies) + 1;

    for (size_t i = 0; i < next->route_count; i++) {
        const struct catalog_route *old = catalog_find_route(from.live, name_at(from, i));

        routes[i] = (struct catalog_route){
            .block_offset =
                old ? old->block_offset : allocate_offset(end, sizeof(struct route_block)),
            .text_offset = (uint32_t)(text - start),
        };
        span_copy(routes[i].name, sizeof routes[i].name, span_of(name_at(from, i)));
        text = stpcpy(text, text_at(from, i)) + 1;
    }
}

struct catalog *plan_routes(struct catalog *next, const struct catalog *live,
                            const struct config *config, bool removes, uint64_t *end)
{
    struct route_source from = {removes || config->route_count > 0 ? config : NULL, live};
    const char *stated = config->trusted_proxies ? config->trusted_proxies : "";
    const char *proxies = removes || config->has_http ? stated : catalog_proxies(live);

    next->route_count = from.config ? (uint32_t)config->route_count : live->route_count;
    next->text_bytes = 0;
    if (next->route_count == 0 && proxies[0] == '\0')
        return next;

    next->text_bytes = (uint32_t)strlen(proxies) + 1;
    for (size_t i = 0; i < next->route_count; i++)
        next->text_bytes += (uint32_t)strlen(text_at(from, i)) + 1;

    struct catalog *whole = realloc(next, catalog_bytes(next));
    if (whole)
        fill(whole, from, proxies, end);
    else
        free(next);
    return whole;
}

bool catalog_routes_differ(const struct catalog *a, const struct catalog *b)
{
    return a->route_count != b->route_count || a->text_bytes != b->text_bytes ||
           memcmp(catalog_routes(a), catalog_routes(b),
                  a->route_count * sizeof(struct catalog_route) + a->text_bytes) != 0;
}
