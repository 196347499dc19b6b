#include "native.h"

#include <sys/socket.h>

#include "../../../tools/common/clock.h"
#include "checks.h"
#include "request.h"
#include "upkeep.h"

/* ---- Opening and closing ---- */

/* Returns why it fell back on the live policies, or None. */
static PyObject *core_open(struct core *core, PyObject *arguments)
{
    ratemap_options options = {.size = sizeof options};
    ratemap_error error = {0};
    const char *source;
    int is_text, flags;

    if (!PyArg_ParseTuple(arguments, "ypi", &source, &is_text, &flags))
        return NULL;
    if (core->handles)
        return raise_as(RATEMAP_ERR_ARGUMENT, "a limiter is opened once; make another");
    if (!(core->handles = PyDict_New()) || !(core->names = PyDict_New()))
        return NULL;
    *(is_text ? &options.policy_text : &options.policy_file) = source;
    options.flags = (uint64_t)flags;

    PyThreadState *thread = PyEval_SaveThread();
    ratemap *map = ratemap_open_with(&options, &error);
    PyEval_RestoreThread(thread);
    if (!map)
        return raise_error(&error);
    core->map = map;
    core->is_open = true;
    return error.code ? PyUnicode_FromFormat("%s", error.message) : Py_NewRef(Py_None);
}

void core_detach(struct core *core)
{
    ratemap *map = core->map;

    core->map = NULL;
    if (map) {
        PyThreadState *thread = PyEval_SaveThread();
        ratemap_close(map);
        PyEval_RestoreThread(thread);
    }
}

static PyObject *core_close(struct core *core, PyObject *Py_UNUSED(nothing))
{
    core->is_open = false;
    if (core->users == 0)
        core_detach(core);
    Py_RETURN_NONE;
}

static PyObject *core_get_closed(struct core *core, void *Py_UNUSED(nothing))
{
    return PyBool_FromLong(!core->is_open);
}

static void core_dealloc(struct core *core)
{
    core_detach(core);
    Py_XDECREF(core->handles);
    Py_XDECREF(core->names);
    Py_TYPE(core)->tp_free(core);
}

/* ---- Policies by name ---- */

bool core_remember_name(struct core *core, ratemap_policy *policy)
{
    PyObject *handle = PyLong_FromVoidPtr(policy);
    int found = handle ? PyDict_Contains(core->names, handle) : -1;

    if (found == 0) {
        PyObject *name = PyUnicode_InternFromString(ratemap_policy_name(policy));
        if (!name || PyDict_SetItem(core->names, handle, name) < 0 ||
            PyDict_SetItem(core->handles, name, handle) < 0)
            found = -1;
        Py_XDECREF(name);
    }
    Py_XDECREF(handle);
    return found >= 0;
}

static ratemap_policy *find_in_region(struct core *core, PyObject *name)
{
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a policy is named by a str, not by %.80s",
                     Py_TYPE(name)->tp_name);
        return NULL;
    }

    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(name, &length);
    if (!text)
        PyErr_Clear(); /* no policy's name has a surrogate */

    bool is_whole = text && strlen(text) == (size_t)length;
    ratemap_policy *policy = is_whole ? ratemap_find(core->map, text) : NULL;
    if (policy)
        return core_remember_name(core, policy) ? policy : NULL;

    ratemap_error error;
    if (ratemap_health(core->map, &error) < 0 && error.code != RATEMAP_ERR_SPLIT)
        raise_error(&error);
    else
        raise_as(RATEMAP_ERR_REMOVED, "there is no policy %.80R; add it to the file and apply that",
                 name);
    return NULL;
}

ratemap_policy *core_find(struct core *core, PyObject *name)
{
    PyObject *handle =
        PyUnicode_CheckExact(name) ? PyDict_GetItemWithError(core->handles, name) : NULL;

    return handle ? PyLong_AsVoidPtr(handle) : find_in_region(core, name);
}

/* ---- The syncer ---- */

/* Also while another thread is starting it, as a check would fall back for want of it. */
static bool needs_syncer(const struct core *core)
{
    return (ratemap_sync_is_wanted(core->map) || core->is_starting_syncer) &&
           steady_ns() >= core->no_syncer_until_ns;
}

bool core_tend_syncer(struct core *core)
{
    if (!needs_syncer(core))
        return true;

    PyObject *result = PyObject_CallMethod((PyObject *)core, "_start_syncer", NULL);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *core_needs_syncer(struct core *core, PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(core->is_open && needs_syncer(core));
}

/* On the syncer's thread, which must never wait for the GIL: whoever has that may be forking, or
 * ending the interpreter. */
static void send_report(const char *message, void *context)
{
    send((int)(intptr_t)context, message, strlen(message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static PyObject *core_sync_start(struct core *core, PyObject *socket)
{
    int descriptor = PyObject_AsFileDescriptor(socket);
    ratemap_sync_options options = {
        .size = sizeof options,
        .report = send_report,
        .context = (void *)(intptr_t)descriptor, /* NOLINT(performance-no-int-to-ptr) */
    };
    ratemap_error error;

    if (descriptor < 0 || !core_enter(core))
        return NULL;
    core->has_met_cluster = core->is_starting_syncer = true;
    PyThreadState *thread = PyEval_SaveThread();
    int status = ratemap_sync_start(core->map, &options, &error);
    PyEval_RestoreThread(thread);
    core->is_starting_syncer = false;
    core_leave(core);
    return status < 0 ? raise_error(&error) : Py_NewRef(Py_None);
}

static PyObject *core_sync_put_off(struct core *core, PyObject *Py_UNUSED(nothing))
{
    core->no_syncer_until_ns = steady_ns() + NS_PER_SECOND;
    Py_RETURN_NONE;
}

static PyObject *core_sync_stop(struct core *core, PyObject *Py_UNUSED(nothing))
{
    core->no_syncer_until_ns = INT64_MAX;
    if (core->is_open && core_enter(core)) {
        PyThreadState *thread = PyEval_SaveThread();
        ratemap_sync_stop(core->map);
        PyEval_RestoreThread(thread);
        core_leave(core);
    }
    Py_RETURN_NONE;
}

/* ---- The type ---- */

#define KEY_METHOD(name, function, text)                                                           \
    {                                                                                              \
        name, AS_METHOD(function), METH_FASTCALL | METH_KEYWORDS,                                  \
            name "($self, /, policy, key, cost=1)\n--\n\n" text                                    \
    }

static PyMethodDef methods[] = {
    KEY_METHOD("check", checks_check, "Admits and charges, or denies and charges nothing."),
    KEY_METHOD("peek", checks_peek, "Whether a check would be admitted. Charges nothing."),
    KEY_METHOD("refund", checks_refund, "Takes back up to `cost` of the key's newest charges."),
    KEY_METHOD("charge", checks_charge, "Charges what has been spent, even into debt."),
    {"reset", AS_METHOD(checks_reset), METH_FASTCALL | METH_KEYWORDS,
     "reset($self, /, policy, key)\n--\n\nForgets a key."},
    {"policies", AS_METHOD(upkeep_policies), METH_NOARGS,
     "policies($self, /)\n--\n\nThe names of the live policies."},
    {"close", AS_METHOD(core_close), METH_NOARGS,
     "close($self, /)\n--\n\nStops the syncer and detaches. A named region keeps its state."},

    {"_open", AS_METHOD(core_open), METH_VARARGS, NULL},
    {"_begin", AS_METHOD(checks_begin), METH_O, NULL},
    {"_begin_request", AS_METHOD(request_begin), METH_VARARGS, NULL},
    {"_apply", AS_METHOD(upkeep_apply), METH_VARARGS, NULL},
    {"_stats", AS_METHOD(upkeep_stats), METH_O, NULL},
    {"_describe", AS_METHOD(upkeep_describe), METH_O, NULL},
    {"_needs_syncer", AS_METHOD(core_needs_syncer), METH_NOARGS, NULL},
    {"_sync_start", AS_METHOD(core_sync_start), METH_O, NULL},
    {"_sync_put_off", AS_METHOD(core_sync_put_off), METH_NOARGS, NULL},
    {"_sync_stop", AS_METHOD(core_sync_stop), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"closed", (getter)core_get_closed, NULL, "Whether close() has been called.", NULL},
    {0},
};

PyTypeObject core_type = {.tp_name = "ratemap._native.Core",
                          .tp_basicsize = sizeof(struct core),
                          .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                          .tp_new = PyType_GenericNew,
                          .tp_dealloc = (destructor)core_dealloc,
                          .tp_methods = methods,
                          .tp_getset = attributes,
                          .ob_base = PyVarObject_HEAD_INIT(NULL, 0)};
