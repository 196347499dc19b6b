#include "handle/handles.h"

#include <stdlib.h>
#include <string.h>

ratemap_policy *handles_get_policy(struct handles *handles, const char *name)
{
    ratemap_policy *handle = handles->policies;

    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_policy){.map = handles->map,
                               .next = handles->policies,
                               .is_dynamic = is_dynamic_name(span_of(name))};
    memcpy(handle->name, name, sizeof handle->name);
    handles->policies = handle;
    return handle;
}

ratemap_route *handles_get_route(struct handles *handles, const char *name, bool is_descriptor)
{
    ratemap_route *handle = handles->routes;

    while (handle && (strcmp(handle->name, name) != 0 || handle->is_descriptor != is_descriptor))
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_route){
        .map = handles->map, .next = handles->routes, .is_descriptor = is_descriptor};
    memcpy(handle->name, name, sizeof handle->name);
    handles->routes = handle;
    return handle;
}

const struct route_terms *handles_get_terms(ratemap_route *route,
                                            const struct settlement *settlement)
{
    struct route_terms *terms = route->terms;

    while (terms && memcmp(&terms->settlement, settlement, sizeof *settlement) != 0)
        terms = terms->next;
    if (terms || !(terms = malloc(sizeof *terms)))
        return terms;

    *terms = (struct route_terms){route, *settlement, route->terms};
    return route->terms = terms;
}

static void free_terms(struct route_terms *terms)
{
    for (struct route_terms *next; terms; terms = next) {
        next = terms->next;
        free(terms);
    }
}

void handles_free(struct handles *handles)
{
    for (ratemap_policy *handle = handles->policies, *next; handle; handle = next) {
        next = handle->next;
        free(handle);
    }
    for (ratemap_route *handle = handles->routes, *next; handle; handle = next) {
        next = handle->next;
        free_terms(handle->terms);
        free(handle);
    }
}
