#include "errors.h"

/* No result of the library's; _errors.py has the same. */
#define CODE_CLOSED (-1000)

PyObject *raise_as(int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);

    PyObject *errors = message ? PyImport_ImportModule("ratemap._errors") : NULL;
    PyObject *error = errors ? PyObject_CallMethod(errors, "error_for", "iO", code, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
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
    return raise_as(CODE_CLOSED, "the limiter is closed");
}
