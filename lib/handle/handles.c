#include "handle/handles.h"

#include <stdlib.h>
#include <string.h>

#include "counters/counters.h"
#include "handle/rcu.h"

ratemap_policy *handles_get_policy(struct handles *handles, const char *name)
{
    ratemap_policy *handle = handles->policies;

    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_policy){.map = handles->map, .next = handles->policies};
    memcpy(handle->name, name, sizeof handle->name);
    handles->policies = handle;
    return handle;
}

ratemap_route *handles_get_route(struct handles *handles, const char *name)
{
    ratemap_route *handle = handles->routes;

    while (handle && strcmp(handle->name, name) != 0)
        handle = handle->next;
    if (handle || !(handle = malloc(sizeof *handle)))
        return handle;

    *handle = (ratemap_route){.map = handles->map, .next = handles->routes};
    memcpy(handle->name, name, sizeof handle->name);
    handles->routes = handle;
    return handle;
}

void handles_free(struct handles *handles)
{
    for (ratemap_policy *handle = handles->policies, *next; handle; handle = next) {
        next = handle->next;
        free(handle);
    }
    for (ratemap_route *handle = handles->routes, *next; handle; handle = next) {
        next = handle->next;
        free(handle);
    }
}

void route_count(ratemap_route *route, int status)
{
    if (!route)
        return;

    urcu_bp_read_lock();
    struct route_block *block = atomic_load(&route->block);
    if (block && status == RATEMAP_OK)
        COUNT(block, allowed);
    else if (block && status == RATEMAP_DENIED)
        COUNT(block, denied);
    urcu_bp_read_unlock();
}

void route_count_fallback(ratemap_route *route)
{
    urcu_bp_read_lock();
    struct route_block *block = atomic_load(&route->block);
    if (block)
        COUNT(block, key_fallbacks);
    urcu_bp_read_unlock();
}
