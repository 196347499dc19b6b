/* The type ratemap._native.Core: opening, closing, the syncer, and calls on whole policies. */
#include "native.h"

/* Returns the reason for falling back to the live policies, or an empty string. With
 * `closes_early`, the limiter is usable even if this raises, because the worker retries the open.
 */
static PyObject *limiter_open(struct limiter *self, PyObject *arguments)
{
    ratemap_options options = {.size = sizeof options};
    ratemap_worker_options worker = {sizeof worker, .queue = log_queue};
    ratemap_error error;
    const char *source, *file;
    int is_text, closes_early;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "ypKyp", &source, &is_text, &options.flags, &file,
                          &closes_early))
        return NULL;
    if (self->policies)
        return raise_code(RATEMAP_ERR_ARGUMENT, "a limiter cannot be reopened; create a new one");
    if (!(self->policies = PyDict_New()) || !(self->names = PyDict_New()))
        return NULL;
    *(is_text ? &options.policy_text : &options.policy_file) = source;
    worker.policy_file = *file ? file : NULL;
    worker.flags = closes_early ? RATEMAP_WORKER_CLOSE_EARLY : 0;

    PyThreadState *thread = PyEval_SaveThread();
    worker.map = ratemap_open_with(&options, &error);
    PyEval_RestoreThread(thread);
    if (!(self->worker = ratemap_worker_create(&worker))) {
        ratemap_close(worker.map);
        return PyErr_NoMemory();
    }
    self->ref = ratemap_worker_acquire(self->worker, NULL);
    self->closes_early = closes_early;
    self->is_open = worker.map || closes_early;
    if (!worker.map)
        return raise_code(error.code, error.message);
    return PyUnicode_FromFormat("%s", error.code ? error.message : "");
}

bool limiter_update_ref(struct limiter *self, ratemap_error *error)
{
    ratemap_worker_ref *old = self->ref, *ref = ratemap_worker_acquire(self->worker, error);

    if (!ref && !self->closes_early)
        return false;
    self->ref = ref;
    if (ref != old)
        PyDict_Clear(self->policies);
    ratemap_worker_ref_release(old);
    return ref;
}

void limiter_detach(struct limiter *self)
{
    ratemap_worker *worker = self->worker;
    ratemap_worker_ref *ref = self->ref;

    self->worker = NULL;
    self->ref = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ratemap_worker_close(worker);
    ratemap_worker_ref_release(ref);
    PyEval_RestoreThread(thread);
}

static PyObject *limiter_close(struct limiter *self, PyObject *Py_UNUSED(unused))
{
    LOCK_LIMITER(self);
    self->is_open = false;
    if (self->active_calls == 0)
        limiter_detach(self);
    Py_RETURN_NONE;
}

static PyObject *get_closed(struct limiter *self, void *Py_UNUSED(unused))
{
    LOCK_LIMITER(self);
    return PyBool_FromLong(!self->is_open);
}

static void limiter_dealloc(struct limiter *self)
{
    limiter_detach(self);
    Py_XDECREF(self->policies);
    Py_XDECREF(self->names);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_needs(struct limiter *self, void *Py_UNUSED(unused))
{
    LOCK_LIMITER(self);
    return PyLong_FromLong(self->is_open ? ratemap_worker_needs(self->worker, NULL) : 0);
}

/* Reattaches and starts the syncer if those are due; or, with `is_exiting`, stops the syncer for
 * good. It may block. It raises no error, because the next check reports that. Returns whether the
 * region needs a syncer. */
static PyObject *limiter_prepare(struct limiter *self, PyObject *is_exiting)
{
    ratemap_sync_stats stats = {.size = sizeof stats};

    LOCK_LIMITER(self);
    if (!self->is_open || !limiter_enter(self))
        Py_RETURN_FALSE;
    self->has_cluster_policy = true;

    PyThreadState *thread = PyEval_SaveThread();
    if (Py_IsTrue(is_exiting))
        ratemap_worker_stop(self->worker);
    else
        ratemap_worker_prepare(self->worker,
                               RATEMAP_WORKER_NEEDS_OPEN | RATEMAP_WORKER_NEEDS_SYNCER,
                               &(ratemap_error){0});
    PyEval_RestoreThread(thread);
    if (limiter_update_ref(self, NULL))
        ratemap_region_sync_stats(self->ref->map, &stats);
    return limiter_leave(self, PyBool_FromLong(stats.is_needed));
}

/* ---- Policies ---- */

bool limiter_save_name(struct limiter *self, void *address, const char *name)
{
    PyObject *key = PyLong_FromVoidPtr(address);
    PyObject *value = key ? PyUnicode_FromString(name) : NULL;
    bool is_saved = value && PyDict_SetItem(self->names, key, value) == 0;

    Py_XDECREF(key);
    Py_XDECREF(value);
    return is_saved;
}

bool parse_policy_name(PyObject *name, ratemap_text *text)
{
    Py_ssize_t length;

    if (!PyUnicode_Check(name))
        return TYPE_ERROR("the policy name must be a str, not %.80s", Py_TYPE(name)->tp_name);
    text->start = PyUnicode_AsUTF8AndSize(name, &length);
    if (!text->start) {
        PyErr_Clear();
        return raise_code(RATEMAP_ERR_REMOVED, "there is no policy with a surrogate in its name");
    }
    text->length = (size_t)length;
    return true;
}

static ratemap_policy *find_and_cache(struct limiter *self, PyObject *name)
{
    ratemap_policy *policy;
    ratemap_error error;
    ratemap_text text = {0};

    if (!parse_policy_name(name, &text))
        return NULL;

    const ratemap_worker_ref *ref = self->ref;
    if (ratemap_worker_find(self->worker, ref, text, &policy, &error) < 0)
        return (void *)raise_code(error.code, error.message);

    bool has_name = limiter_save_name(self, policy, ratemap_policy_name(policy));
    PyObject *address =
        has_name ? PyBytes_FromStringAndSize((char *)&policy, sizeof(void *)) : NULL;
    bool is_cached = address && PyDict_SetItemString(self->policies, text.start, address) == 0;
    Py_XDECREF(address);
    if (self->ref != ref) /* another thread has reattached meanwhile */
        PyDict_Clear(self->policies);
    return is_cached ? policy : NULL;
}

ratemap_policy *limiter_find(struct limiter *self, PyObject *name)
{
    ratemap_policy *policy;
    PyObject *address =
        PyUnicode_CheckExact(name) ? PyDict_GetItemWithError(self->policies, name) : NULL;
    if (!address)
        return find_and_cache(self, name);
    memcpy((void *)&policy, PyBytes_AS_STRING(address), sizeof(void *));
    return policy;
}

struct warnings {
    PyThreadState *thread;
    PyObject *list; /* NULL after an exception */
};

static void add_warning(const char *warning, void *context)
{
    struct warnings *warnings = context;

    PyEval_RestoreThread(warnings->thread);
    PyObject *text = warnings->list ? PyUnicode_FromFormat("%s", warning) : NULL;
    if (!text || PyList_Append(warnings->list, text) < 0)
        Py_CLEAR(warnings->list);
    Py_XDECREF(text);
    PyEval_SaveThread();
}

/* Returns the file's warnings. */
static PyObject *limiter_apply(struct limiter *self, PyObject *arguments)
{
    struct warnings warnings;
    ratemap_apply_options options = {sizeof options, .context = &warnings, .warn = add_warning};
    ratemap_error error;
    const char *source;
    int is_text;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "yp", &source, &is_text) || !limiter_enter(self))
        return NULL;
    if (!(warnings.list = PyList_New(0)))
        return limiter_leave(self, NULL);
    *(is_text ? &options.policy_text : &options.policy_file) = source;

    ratemap *map = self->ref->map;
    warnings.thread = PyEval_SaveThread();
    int status = ratemap_apply_with(map, &options, &error);
    PyEval_RestoreThread(warnings.thread);
    if (status < 0 && warnings.list)
        Py_SETREF(warnings.list, raise_code(status, error.message));
    return limiter_leave(self, warnings.list);
}

PyObject *list_policies(ratemap *map)
{
    PyObject *names = PyList_New(0);
    ratemap_policy *policy;
    for (size_t i = 0; names && (policy = ratemap_policy_at(map, i)); i++) {
        PyObject *name = PyUnicode_FromString(ratemap_policy_name(policy));
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *limiter_policies(struct limiter *self, PyObject *Py_UNUSED(unused))
{
    LOCK_LIMITER(self);
    return limiter_enter(self) ? limiter_leave(self, list_policies(self->ref->map)) : NULL;
}

#define COUNTER(name) #name, (unsigned long long)stats.name

static PyObject *read_stats(struct limiter *self, ratemap_policy *policy)
{
    ratemap_stats stats = {.size = sizeof stats};

    PyThreadState *thread = PyEval_SaveThread(); /* it reads the whole table */
    int status = ratemap_policy_stats(policy, &stats);
    PyEval_RestoreThread(thread);
    if (status < 0)
        return raise_status(self, policy, status);
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsd}", COUNTER(allowed), COUNTER(denied),
                         COUNTER(delayed), COUNTER(would_deny), COUNTER(ran_dry), COUNTER(evicted),
                         COUNTER(table_full), COUNTER(live_keys), COUNTER(capacity),
                         COUNTER(fallback), COUNTER(waited), COUNTER(bans_started),
                         COUNTER(waiting), COUNTER(reclaimed), COUNTER(unowned), "in_use",
                         stats.in_use);
}

static PyObject *read_info(struct limiter *self, ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};
    int status = ratemap_policy_describe(policy, &info);

    if (status < 0)
        return raise_status(self, policy, status);
    return Py_BuildValue("{sssdsdsssOsssO}", "algorithm", info.algorithm, "limit", info.limit,
                         "cost_unit", info.cost_unit, "scope", info.scope, "dry_run",
                         info.dry_run ? Py_True : Py_False, "summary", info.summary, "in_flight",
                         info.is_in_flight ? Py_True : Py_False);
}

/* Returns a dict with the fields of Stats or of PolicyInfo. */
static PyObject *limiter_read_policy(struct limiter *self, PyObject *arguments)
{
    PyObject *name;
    int stats = false;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "O|p", &name, &stats) || !limiter_enter(self))
        return NULL;

    ratemap_policy *policy = limiter_find(self, name);
    return limiter_leave(self, policy ? (stats ? read_stats : read_info)(self, policy) : NULL);
}

/* ---- The type ---- */

#define KEY_METHOD(name, cost, text)                                                               \
#name, AS_METHOD(limiter_##name), METH_FASTCALL | METH_KEYWORDS,                               \
        #name "($self, /, policy, key" cost ")\n--\n\n" text

static PyMethodDef methods[] = {
    {KEY_METHOD(check, ", cost=1", "Admits and charges, or denies and charges nothing.")},
    {KEY_METHOD(peek, ", cost=1", "Tells whether a check would be admitted. Charges nothing.")},
    {KEY_METHOD(refund, ", cost=1", "Refunds up to `cost` of the key's newest charges.")},
    {KEY_METHOD(charge, ", cost=1", "Charges the cost even if that exceeds the limit.")},
    {KEY_METHOD(reset, "", "Clears a key's usage, and ends its ban.")},
    {"close", AS_METHOD(limiter_close), METH_NOARGS,
     "close($self, /)\n--\n\nStops the syncer and detaches. A named region keeps its state."},
    {"_open", AS_METHOD(limiter_open), METH_VARARGS, NULL},
    {"_prepare", AS_METHOD(limiter_prepare), METH_O, NULL},
    {"_begin", AS_METHOD(limiter_begin), METH_O, NULL},
    {"_begin_request", AS_METHOD(limiter_begin_request), METH_FASTCALL, NULL},
    {"_refusal", AS_METHOD(limiter_refusal), METH_FASTCALL, NULL},
    {"_count_invalid", AS_METHOD(limiter_count_invalid), METH_NOARGS, NULL},
    {"_policies", AS_METHOD(limiter_policies), METH_NOARGS, NULL},
    {"_apply", AS_METHOD(limiter_apply), METH_VARARGS, NULL},
    {"_read_policy", AS_METHOD(limiter_read_policy), METH_VARARGS, NULL},
    {"_change_record", AS_METHOD(limiter_change_record), METH_VARARGS | METH_KEYWORDS, NULL},
    {"_save", AS_METHOD(limiter_save), METH_VARARGS, NULL},
    {"_list", AS_METHOD(limiter_list), METH_VARARGS, NULL},
    {"_usage", AS_METHOD(limiter_usage), METH_VARARGS, NULL},
    {"_explain", AS_METHOD(limiter_explain), METH_VARARGS, NULL},
    {"_address_key", AS_METHOD(limiter_address_key), METH_O, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {"closed", (getter)get_closed, NULL, "Whether close() has been called.", NULL},
    {"_needs", (getter)get_needs, NULL, NULL, NULL},
    {0},
};

PyTypeObject limiter_type = {.tp_name = "ratemap._native.Core",
                             .tp_basicsize = sizeof(struct limiter),
                             .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                             .tp_new = PyType_GenericNew,
                             .tp_dealloc = (destructor)limiter_dealloc,
                             .tp_methods = methods,
                             .tp_getset = attributes,
                             .ob_base = PyVarObject_HEAD_INIT(NULL, 0)};
