/* Each of these sets an exception, and returns NULL. */
#pragma once

#include <Python.h>

#include <ratemap.h>

/* `format` is that of PyUnicode_FromFormat. */
PyObject *raise_as(int code, const char *format, ...);

PyObject *raise_error(const ratemap_error *error);
PyObject *raise_status(int status, const ratemap_policy *policy);
PyObject *raise_closed(void);
