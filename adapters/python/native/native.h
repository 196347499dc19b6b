/* The base of ratemap.Limiter: a map, and the policies that have been looked up in it.
 *
 * The GIL guards every field. The map is used only between core_enter and core_leave, so whatever
 * runs meanwhile may call close(): the last to leave then does the closing.
 */
#pragma once

#include "errors.h"

struct core {
    PyObject ob_base;
    ratemap *map;
    bool is_open;
    size_t users;
    PyObject *handles; /* by name, each a policy's address */
    PyObject *names;   /* by address; they outlast the map, for the decisions that do */

    bool has_met_cluster;
    bool is_starting_syncer;
    int64_t no_syncer_until_ns; /* by steady_ns */
};

extern PyTypeObject core_type;

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static inline bool core_enter(struct core *core)
{
    if (!core->is_open)
        return raise_closed();
    core->users++;
    return true;
}

void core_detach(struct core *core);

static inline void core_leave(struct core *core)
{
    if (--core->users == 0 && !core->is_open)
        core_detach(core);
}

/* The rest is for those that have entered. NULL and false come with an exception. */

ratemap_policy *core_find(struct core *core, PyObject *name);
bool core_remember_name(struct core *core, ratemap_policy *policy);

/* Starts the syncer if one is wanted. That may wait, without the GIL, for a first connection. */
bool core_tend_syncer(struct core *core);
