#include "errors.h"

/* A class of _errors.py. */
static const char *class_for(int code)
{
    switch (code) {
    case RATEMAP_ERR_KEY:
        return "InvalidKeyError";
    case RATEMAP_ERR_COST:
        return "InvalidCostError";
    case RATEMAP_ERR_REMOVED:
        return "UnknownPolicyError";
    case RATEMAP_ERR_UNREACHABLE:
        return "UnreachableError";
    case RATEMAP_ERR_CONFIG:
    case RATEMAP_ERR_MISMATCH:
    case RATEMAP_ERR_UNSUPPORTED:
        return "ConfigError";
    case RATEMAP_ERR_NO_REGION:
    case RATEMAP_ERR_PERMISSION:
    case RATEMAP_ERR_DAMAGED:
    case RATEMAP_ERR_VERSION:
    case RATEMAP_ERR_MEMORY:
    case RATEMAP_ERR_DESTROYED:
    case RATEMAP_ERR_SYSTEM:
    case RATEMAP_ERR_BUSY:
    case RATEMAP_ERR_SPLIT:
        return "RegionError";
    default:
        return "Error";
    }
}

/* Takes the reference to `message`, which may be NULL. */
static PyObject *raise_class(const char *name, PyObject *message)
{
    PyObject *errors = message ? PyImport_ImportModule("ratemap._errors") : NULL;
    PyObject *class = errors ? PyObject_GetAttrString(errors, name) : NULL;

    if (class)
        PyErr_SetObject(class, message);
    Py_XDECREF(class);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *raise_as(int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_class(class_for(code), message);
}

PyObject *raise_error(const ratemap_error *error)
{
    return raise_as(error->code, "%s", error->message);
}

PyObject *raise_status(int status, const ratemap_policy *policy)
{
    if (status == RATEMAP_ERR_REMOVED && policy)
        return raise_as(status, "the policy '%s' has been removed from the region",
                        ratemap_policy_name(policy));
    return raise_as(status, "%s", ratemap_strerror(status));
}

PyObject *raise_closed(void)
{
    return raise_class("ClosedError", PyUnicode_FromString("the limiter is closed"));
}
