#include "upkeep.h"

PyObject *upkeep_apply(struct core *core, PyObject *arguments)
{
    ratemap_error error;
    const char *source;
    int is_text;

    if (!PyArg_ParseTuple(arguments, "yp", &source, &is_text) || !core_enter(core))
        return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    int status = (is_text ? ratemap_apply_text : ratemap_apply)(core->map, source, &error);
    PyEval_RestoreThread(thread);
    core_leave(core);
    return status < 0 ? raise_error(&error) : Py_NewRef(Py_None);
}

PyObject *upkeep_policies(struct core *core, PyObject *Py_UNUSED(nothing))
{
    if (!core_enter(core))
        return NULL;

    PyObject *names = PyList_New(0);
    ratemap_policy *policy;
    for (size_t i = 0; names && (policy = ratemap_policy_at(core->map, i)); i++) {
        PyObject *name = PyUnicode_FromString(ratemap_policy_name(policy));
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    core_leave(core);
    return names;
}

#define COUNTER(name) #name, (unsigned long long)stats.name

static PyObject *read_stats(ratemap_policy *policy)
{
    ratemap_stats stats = {.size = sizeof stats};

    PyThreadState *thread = PyEval_SaveThread(); /* it reads the whole table */
    int status = ratemap_policy_stats(policy, &stats);
    PyEval_RestoreThread(thread);
    if (status < 0)
        return raise_status(status, policy);
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsK}", COUNTER(allowed), COUNTER(denied),
                         COUNTER(delayed), COUNTER(would_deny), COUNTER(ran_dry), COUNTER(evicted),
                         COUNTER(table_full), COUNTER(live_keys), COUNTER(capacity),
                         COUNTER(fallback), COUNTER(waited));
}

static PyObject *read_description(ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    int status = ratemap_policy_describe(policy, &info);

    if (status < 0)
        return raise_status(status, policy);
    return Py_BuildValue("{sssdsdsssOss}", "algorithm", info.algorithm, "limit", info.limit,
                         "cost_unit", info.cost_unit, "scope", info.scope, "dry_run",
                         info.dry_run ? Py_True : Py_False, "summary", info.summary);
}

static PyObject *read_policy(struct core *core, PyObject *name,
                             PyObject *(*reader)(ratemap_policy *))
{
    if (!core_enter(core))
        return NULL;

    ratemap_policy *policy = core_find(core, name);
    PyObject *fields = policy ? reader(policy) : NULL;
    core_leave(core);
    return fields;
}

PyObject *upkeep_stats(struct core *core, PyObject *name)
{
    return read_policy(core, name, read_stats);
}

PyObject *upkeep_describe(struct core *core, PyObject *name)
{
    return read_policy(core, name, read_description);
}
