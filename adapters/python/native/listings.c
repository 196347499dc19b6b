/* Lists records and denials, and describes a key. Each result is a dict with the fields of a class
 * in _types.py. */
#include "native.h"

#include <math.h>

/* The library searches without the GIL. The first result takes it back for all the others. */
struct listing {
    PyThreadState *thread;
    PyObject *list; /* NULL after an exception */
};

static bool resume(struct listing *listing)
{
    if (listing->thread)
        PyEval_RestoreThread(listing->thread);
    listing->thread = NULL;
    return listing->list;
}

/* Takes over the reference to `item`, which may be NULL. */
static void append(struct listing *listing, PyObject *item)
{
    if (!item || PyList_Append(listing->list, item) < 0)
        Py_CLEAR(listing->list);
    Py_XDECREF(item);
}

static PyObject *number_or_none(double number, bool is_set)
{
    return is_set ? PyFloat_FromDouble(number) : Py_NewRef(Py_None);
}

static PyObject *seconds_or_none(int64_t ns)
{
    return number_or_none((double)ns / 1e9, ns != 0 && ns != RATEMAP_NEVER);
}

static PyObject *decode_reason(const char *reason)
{
    return decode_key(reason, strlen(reason));
}

static void add_record(const ratemap_record *record, void *listing)
{
    if (!resume(listing))
        return;
    append(listing,
           Py_BuildValue("{szsNsNsNsNszsdsdsNsKsK}", "policy", ratemap_policy_name(record->policy),
                         "key", decode_key(record->key.start, record->key.length), "is_digest",
                         PyBool_FromLong(record->flags & RATEMAP_RECORD_DIGEST), "cluster",
                         PyBool_FromLong(record->flags & RATEMAP_RECORD_CLUSTER), "expires_after",
                         seconds_or_none(record->duration_ns), "limit",
                         record->flags & RATEMAP_RECORD_UNLIMITED ? "unlimited" : record->limit,
                         "burst", record->burst, "amount", record->amount, "reason",
                         decode_reason(record->reason), "step", (unsigned long long)record->step,
                         "weight", (unsigned long long)record->weight));
}

static void add_denial(const ratemap_denial *denial, void *listing)
{
    if (!resume(listing))
        return;
    append(listing,
           Py_BuildValue("{szsNsNsssdsdsK}", "policy", denial->policy, "key",
                         decode_key(denial->key.start, denial->key.length), "is_digest",
                         PyBool_FromLong(denial->is_digest), "reason",
                         ratemap_reason_name(denial->reason), "first",
                         (double)denial->first_ns / 1e9, "last", (double)denial->last_ns / 1e9,
                         "count", (unsigned long long)denial->count));
}

/* A query without a type selects denials. */
static PyObject *run_query(struct limiter *self, const ratemap_query *query)
{
    struct listing listing = {.list = PyList_New(0)};
    ratemap *map = self->ref->map;

    if (!listing.list)
        return NULL;
    listing.thread = PyEval_SaveThread();

    int status = query->type ? ratemap_record_list(map, query, add_record, &listing)
                             : ratemap_denial_list(map, query, add_denial, &listing);
    if (resume(&listing) && status < 0)
        Py_SETREF(listing.list, raise_status(self, query->policy, status));
    return listing.list;
}

/* See _native.pyi for the arguments. */
PyObject *limiter_list(struct limiter *self, PyObject *arguments)
{
    ratemap_query query = {.size = sizeof query};
    PyObject *policy, *key;
    long long since_ns = 0;
    int type;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "iOO|L", &type, &policy, &key, &since_ns) ||
        !limiter_enter(self))
        return NULL;
    query.type = (uint64_t)type;
    query.since_ns = since_ns;

    PyObject *owner = Py_IsNone(key) ? Py_NewRef(key) : parse_key(key, &query.key);
    bool is_parsed = owner && (Py_IsNone(policy) || (query.policy = limiter_find(self, policy)));
    PyObject *result = is_parsed ? run_query(self, &query) : NULL;
    Py_XDECREF(owner);
    return limiter_leave(self, result);
}

static PyObject *read_usage(struct limiter *self, ratemap_policy *policy, ratemap_text key)
{
    ratemap_key_info info = {.size = sizeof info};
    const ratemap_decision *decision = &info.decision;

    PyThreadState *thread = PyEval_SaveThread(); /* it may wait for Redis */
    int status = ratemap_key_describe(policy, key.start, key.length, &info);
    PyEval_RestoreThread(thread);
    if (status < 0)
        return raise_status(self, policy, status);

    bool has_limit = isfinite(decision->limit);
    return Py_BuildValue(
        "{sNsdsNsNszsNsdsNsNsNsN}", "limit", number_or_none(decision->limit, has_limit), "used",
        info.used, "remaining", number_or_none(decision->remaining, has_limit), "reset_at",
        seconds_or_none(info.next_reset_ns), "override", info.override[0] ? info.override : NULL,
        "override_expires_after", seconds_or_none(info.override_left_ns), "credit", info.credit,
        "credit_expires_after", seconds_or_none(info.credit_left_ns), "banned",
        PyBool_FromLong(info.ban_left_ns != 0), "ban_expires_after",
        seconds_or_none(info.ban_left_ns), "ban_reason", decode_reason(info.ban_reason));
}

PyObject *limiter_usage(struct limiter *self, PyObject *arguments)
{
    PyObject *name, *key;
    ratemap_text text = {0};

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "OO", &name, &key) || !limiter_enter(self))
        return NULL;

    ratemap_policy *policy = limiter_find(self, name);
    PyObject *owner = policy ? parse_key(key, &text) : NULL;
    PyObject *result = owner ? read_usage(self, policy, text) : NULL;
    Py_XDECREF(owner);
    return limiter_leave(self, result);
}
