/* Raises the exceptions of _errors.py for the library's error codes. */
#include "native.h"

/* Every other code is a RegionError. */
static const char *const class_names[] = {
    [-RATEMAP_ERR_KEY] = "InvalidKeyError",
    [-RATEMAP_ERR_COST] = "InvalidCostError",
    [-RATEMAP_ERR_BODY_SIZE] = "BodySizeError",
    [-RATEMAP_ERR_BODY_TYPE] = "BodyTypeError",
    [-RATEMAP_ERR_REMOVED] = "UnknownPolicyError",
    [-RATEMAP_ERR_UNREACHABLE] = "UnreachableError",
    [-RATEMAP_ERR_CONFIG] = "ConfigError",
    [-RATEMAP_ERR_MISMATCH] = "ConfigError",
    [-RATEMAP_ERR_UNSUPPORTED] = "ConfigError",
    [-RATEMAP_ERR_ARGUMENT] = "InvalidArgumentError",
    [-RATEMAP_ERR_RANGE] = "CounterOverflowError",
    [-RATEMAP_ERR_COUNTER] = "InvalidArgumentError",
    [-RATEMAP_ERR_TIME] = "Error",
    [-RATEMAP_ERR_TICKET] = "Error",
};

static PyObject *raise_class(const char *name, const char *message)
{
    PyObject *errors = PyImport_ImportModule("ratemap._errors");
    PyObject *class = errors ? PyObject_GetAttrString(errors, name) : NULL;

    if (class)
        PyErr_Format(class, "%s", message); /* this tolerates invalid UTF-8 */
    Py_XDECREF(class);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *raise_code(int code, const char *message)
{
    const char *name = (size_t)-code < Py_ARRAY_LENGTH(class_names) ? class_names[-code] : NULL;

    return raise_class(name ? name : "RegionError", message ? message : ratemap_strerror(code));
}

PyObject *raise_status(struct limiter *self, const ratemap_policy *policy, int status)
{
    ratemap_error error;

    /* Another thread may have moved the limiter to a new region during the call. */
    if (status == RATEMAP_ERR_DESTROYED && ratemap_health(self->ref->map, NULL) != status)
        return raise_code(status, NULL);
    ratemap_worker_describe_error(self->worker, self->ref, policy, status, &error);
    return raise_code(status, error.message);
}

PyObject *raise_closed(void)
{
    return raise_class("ClosedError", "the limiter is closed");
}

PyObject *raise_body_needed(void)
{
    return raise_class("_BodyNeeded", "a route needs the body");
}
