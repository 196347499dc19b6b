/* The type ratemap._native.Store, on which the stores for other limiters are built. Its region is
 * opened on first use, so a server's workers create it as their own user. */
#include "native.h"

#include <math.h>

struct store {
    PyObject ob_base;
    ratemap_worker *worker;
};

/* A call's first two arguments: a definition and a key. */
struct target {
    ratemap_policy *policy;
    ratemap_text key;
    PyObject *key_owner;
};

static PyObject *store_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    ratemap_options validation = {sizeof validation, .flags = RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;

    if (!PyArg_ParseTuple(arguments, "y", &validation.policy_file))
        return NULL;
    ratemap_close(ratemap_open_with(&validation, &error));
    if (error.code != RATEMAP_OK)
        return raise_code(error.code, error.message);

    ratemap_worker_options options = {sizeof options, validation.policy_file,
                                      .flags = RATEMAP_WORKER_RECREATE, .queue = log_queue};
    struct store *self = (struct store *)type->tp_alloc(type, 0);
    if (self && !(self->worker = ratemap_worker_create(&options))) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    if (self)
        ratemap_worker_stop(self->worker); /* a store needs no syncer */
    return (PyObject *)self;
}

static void store_dealloc(struct store *self)
{
    ratemap_worker_close(self->worker);
    Py_TYPE(self)->tp_free(self);
}

static bool flush_log(void)
{
    ratemap_log_line line;

    while (ratemap_log_queue_next(log_queue, &line)) {
        PyObject *process = PyImport_ImportModule("ratemap._process");
        PyObject *result = process ? PyObject_CallMethod(process, "log_line", "iN", line.level,
                                                         PyUnicode_FromFormat("%s", line.message))
                                   : NULL;
        Py_XDECREF(process);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    return true;
}

/* The lock keeps a second thread from finding the region half open. */
static int find(struct store *self, ratemap_text name, ratemap_policy **policy,
                ratemap_error *error)
{
    LOCK_LIMITER(self);
    return ratemap_worker_find(self->worker, NULL, name, policy, error);
}

static bool parse_target(struct store *self, PyObject *const *values, struct target *target)
{
    ratemap_text name = {0};
    ratemap_error error;

    if (!parse_policy_name(values[0], &name))
        return false;

    int status = find(self, name, &target->policy, &error);
    if (!flush_log())
        return false;
    if (status < 0)
        return raise_code(status, error.message);
    return (target->key_owner = parse_key(values[1], &target->key));
}

/* Returns false for an error. */
static bool finish(struct store *self, const struct target *target, int status)
{
    ratemap_error error;

    Py_XDECREF(target->key_owner);
    return status >= 0 || raise_code(ratemap_worker_describe_error(self->worker, NULL,
                                                                   target->policy, status, &error),
                                     error.message);
}

/* An int of any size is clamped, so that the library refuses it. */
static bool parse_amount(PyObject *object, int64_t *amount)
{
    int overflow;

    *amount = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        *amount = overflow * INT64_MAX;
    return *amount != -1 || !PyErr_Occurred();
}

static bool parse_ttl(PyObject *seconds, int64_t *ttl_ns)
{
    double ns = Py_IsNone(seconds) ? INFINITY : PyFloat_AsDouble(seconds) * 1e9;

    if (ns < 0 && PyErr_Occurred())
        return false;
    if (isnan(ns))
        return raise_code(RATEMAP_ERR_ARGUMENT, "the expiry is not a number");
    *ttl_ns = ns <= 0 ? 0 : ns < 1e18 ? (int64_t)(ns + 0.5) : RATEMAP_NEVER;
    return true;
}

/* See _native.pyi for the arguments of these methods. */
static PyObject *store_count(struct store *self, PyObject *const *values, Py_ssize_t count)
{
    enum { ACTION = 2, FLAGS, AMOUNT, TTL, MAX, PARAMETER_COUNT };
    ratemap_counter counter = {.size = sizeof counter};
    struct target target;
    int64_t action, flags = 0;

    if (count <= ACTION || count > PARAMETER_COUNT)
        return TYPE_ERROR("count() takes 3 to %d arguments", PARAMETER_COUNT);
    if (!parse_amount(values[ACTION], &action) ||
        (count > FLAGS && !parse_amount(values[FLAGS], &flags)) ||
        (count > AMOUNT && !parse_amount(values[AMOUNT], &counter.amount)) ||
        (count > TTL && !parse_ttl(values[TTL], &counter.ttl_ns)) ||
        (count > MAX && !parse_amount(values[MAX], &counter.max)) ||
        !parse_target(self, values, &target))
        return NULL;
    counter.action = (ratemap_counter_action)action;
    counter.flags = (uint32_t)flags;

    int status = ratemap_count(target.policy, target.key.start, target.key.length, &counter);
    if (!finish(self, &target, status))
        return NULL;
    return status == RATEMAP_OK ? PyLong_FromLongLong(counter.value) : Py_NewRef(Py_None);
}

static PyObject *store_time_left(struct store *self, PyObject *const *values, Py_ssize_t count)
{
    ratemap_counter counter = {.size = sizeof counter};
    struct target target;

    if (count != 2)
        return TYPE_ERROR("time_left() takes 2 arguments");
    if (!parse_target(self, values, &target) ||
        !finish(self, &target,
                ratemap_count(target.policy, target.key.start, target.key.length, &counter)))
        return NULL;
    return PyFloat_FromDouble(to_seconds(counter.left_ns));
}

static PyObject *store_check(struct store *self, PyObject *const *values, Py_ssize_t count)
{
    ratemap_decision out;
    struct target target;
    double cost;

    if (count != 3)
        return TYPE_ERROR("check() takes 3 arguments");
    if (!parse_cost(values[2], &cost) || !parse_target(self, values, &target) ||
        !finish(self, &target,
                (cost == 0 ? ratemap_peek : ratemap_check)(target.policy, target.key.start,
                                                           target.key.length, cost, &out)))
        return NULL;
    return Py_BuildValue("Odd", out.allowed ? Py_True : Py_False, out.remaining,
                         to_seconds(out.more_after_ns));
}

static PyObject *store_clear(struct store *self, PyObject *const *values, Py_ssize_t count)
{
    struct target target;

    if (count != 2)
        return TYPE_ERROR("clear() takes 2 arguments");

    bool has_key = !Py_IsNone(values[1]);
    if (!parse_target(self, (PyObject *[]){values[0], values[has_key]}, &target))
        return NULL;

    int status = has_key ? ratemap_reset(target.policy, target.key.start, target.key.length)
                         : ratemap_policy_reset(target.policy);
    return finish(self, &target, status) ? PyLong_FromLong(status) : NULL;
}

static PyObject *store_policies(struct store *self, PyObject *Py_UNUSED(unused))
{
    ratemap_worker_ref *ref = ratemap_worker_acquire(self->worker, NULL);
    PyObject *names = list_policies(ref ? ref->map : NULL);

    ratemap_worker_ref_release(ref);
    return names;
}

static PyMethodDef methods[] = {
    {"count", AS_METHOD(store_count), METH_FASTCALL, NULL},
    {"time_left", AS_METHOD(store_time_left), METH_FASTCALL, NULL},
    {"check", AS_METHOD(store_check), METH_FASTCALL, NULL},
    {"clear", AS_METHOD(store_clear), METH_FASTCALL, NULL},
    {"policies", AS_METHOD(store_policies), METH_NOARGS, NULL},
    {0},
};

PyTypeObject store_type = {.tp_name = "ratemap._native.Store",
                           .tp_basicsize = sizeof(struct store),
                           .tp_flags = Py_TPFLAGS_DEFAULT,
                           .tp_new = store_new,
                           .tp_dealloc = (destructor)store_dealloc,
                           .tp_methods = methods,
                           .ob_base = PyVarObject_HEAD_INIT(NULL, 0)};
