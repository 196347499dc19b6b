/* ratemap.Decision: the library's struct as it is. An attribute is made only when it is read. */
#pragma once

#include "native.h"

/* A pending one owns its ticket. Users never see those. */
struct decision {
    PyVarObject ob_base;
    struct core *core;
    PyObject *route; /* its name, or NULL */
    ratemap_decision outcome;
    ratemap_decision each[]; /* none for a single request */
};

extern PyTypeObject decision_type;

/* The caller fills `outcome` and decision_each. */
static inline struct decision *decision_new(struct core *core, Py_ssize_t requests)
{
    struct decision *decision =
        PyObject_NewVar(struct decision, &decision_type, requests > 1 ? requests : 0);

    if (decision) {
        decision->core = (struct core *)Py_NewRef(core);
        decision->route = NULL;
    }
    return decision;
}

static inline ratemap_decision *decision_each(struct decision *decision)
{
    return Py_SIZE(decision) > 0 ? decision->each : NULL;
}

/* Takes the reference, which may be NULL. */
static inline PyObject *decision_or_error(struct decision *decision)
{
    if (!decision || decision->outcome.status >= 0)
        return (PyObject *)decision;
    raise_status(decision->outcome.status, decision->outcome.policy);
    Py_DECREF(decision);
    return NULL;
}
