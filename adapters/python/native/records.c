/* Sets and clears overrides, credits and bans, and saves snapshots. These calls wait for the
 * region's lock, so they release the GIL. */
#include "native.h"

/* Leaves `text` alone if the argument was not given. */
static bool parse_text(PyObject *object, const char *what, const char **text)
{
    Py_ssize_t length;

    if (!object)
        return true;
    if (!PyUnicode_Check(object))
        return TYPE_ERROR("the %s must be a str, not %.80s", what, Py_TYPE(object)->tp_name);
    if (!(*text = PyUnicode_AsUTF8AndSize(object, &length)))
        return false;
    return strlen(*text) == (size_t)length ||
           PyErr_Format(PyExc_ValueError, "the %s contains a NUL character", what);
}

/* An error code also makes the limiter reattach, if that is what it needs. */
static PyObject *count_or_error(struct limiter *self, int result, const ratemap_error *error)
{
    if (result == RATEMAP_ERR_DESTROYED)
        return raise_status(self, NULL, result);
    return result < 0 ? raise_code(result, error->message) : PyLong_FromLong(result);
}

static PyObject *change(struct limiter *self, const ratemap_record *record, const char *path,
                        bool clears)
{
    ratemap *map = self->ref->map;
    ratemap_error error;

    PyThreadState *thread = PyEval_SaveThread();
    int result = clears ? ratemap_record_clear(map, record, &error)
                 : path ? ratemap_record_import(map, record, path, &error)
                        : ratemap_record_set(map, record, &error);
    PyEval_RestoreThread(thread);
    return count_or_error(self, result, &error);
}

/* See _native.pyi for the arguments. */
PyObject *limiter_change_record(struct limiter *self, PyObject *arguments, PyObject *keywords)
{
    static const char *const names[] = {
        "",      "",       "key",    "path",    "clear",  "duration_ns", "limit",
        "burst", "amount", "reason", "cluster", "weight", NULL};
    ratemap_record record = {.size = sizeof record};
    PyObject *policy, *key = NULL, *limit = NULL, *reason = NULL;
    const char *path = NULL;
    long long duration_ns = 0, weight = 0;
    int type, clears = false, is_cluster = false;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "iO|$OypLOddOpL", (char **)names, &type,
                                     &policy, &key, &path, &clears, &duration_ns, &limit,
                                     &record.burst, &record.amount, &reason, &is_cluster,
                                     &weight) ||
        !parse_text(limit, "limit", &record.limit) ||
        !parse_text(reason, "reason", &record.reason) || !limiter_enter(self))
        return NULL;
    record.type = (ratemap_record_type)type;
    record.duration_ns = duration_ns;
    record.weight = (uint64_t)weight;
    record.flags = is_cluster ? RATEMAP_RECORD_CLUSTER : 0;

    PyObject *owner = key ? parse_key(key, &record.key) : Py_NewRef(Py_None);
    bool is_parsed = owner && (Py_IsNone(policy) || (record.policy = limiter_find(self, policy)));
    PyObject *result = is_parsed ? change(self, &record, path, clears) : NULL;
    Py_XDECREF(owner);
    return limiter_leave(self, result);
}

PyObject *limiter_save(struct limiter *self, PyObject *arguments)
{
    const char *path = NULL;
    ratemap_error error;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "|y", &path) || !limiter_enter(self))
        return NULL;

    ratemap *map = self->ref->map;
    PyThreadState *thread = PyEval_SaveThread();
    int result = ratemap_save(map, path, &error);
    PyEval_RestoreThread(thread);
    return limiter_leave(self, count_or_error(self, result, &error));
}

PyObject *parse_duration(PyObject *Py_UNUSED(module), PyObject *object)
{
    const char *text = "";
    int64_t duration_ns;
    ratemap_error error;

    if (!parse_text(object, "duration", &text))
        return NULL;
    if (!ratemap_parse_duration((ratemap_text){text, strlen(text)}, &duration_ns, &error))
        return raise_code(error.code, error.message);
    return PyLong_FromLongLong(duration_ns);
}
