/* The module's entry point, and access to the log queue that all the process's limiters share. */
#include "native.h"

ratemap_log_queue *log_queue;

static PyObject *log_next(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    ratemap_log_line line;

    if (!ratemap_log_queue_next(log_queue, &line))
        Py_RETURN_NONE;
    return Py_BuildValue("iN", line.level, PyUnicode_FromFormat("%s", line.message));
}

static PyObject *log_fd(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int fd = ratemap_log_queue_fd(log_queue);

    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

static PyMethodDef functions[] = {
    {"log_next", log_next, METH_NOARGS, NULL},
    {"log_fd", log_fd, METH_NOARGS, NULL},
    {"merge_headers", AS_METHOD(headers_merge), METH_FASTCALL, NULL},
    {"parse_duration", parse_duration, METH_O, NULL},
    {0},
};

/* The types are static, so CPython refuses to load this in a subinterpreter with its own GIL. */
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ratemap._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    if (!log_queue && !(log_queue = ratemap_log_queue_create()))
        return PyErr_NoMemory();

    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &limiter_type) < 0 ||
                   PyModule_AddType(module, &decision_type) < 0 ||
                   PyModule_AddType(module, &store_type) < 0 ||
                   PyModule_AddStringConstant(module, "VERSION", ratemap_version()) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_REQUESTS_MAX) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_BODY_MAX) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_ERR_KEY) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_ERR_COST) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_ERR_BODY_SIZE) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_ERR_BODY_TYPE) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_ERR_SYSTEM) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_OPEN_ATTACH_ONLY) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_OPEN_PRIVATE) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_OPEN_OR_ATTACH) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_RECORD_OVERRIDE) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_RECORD_CREDIT) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_RECORD_BAN) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_RECORD_ALLOW) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_GET) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_ADD) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_SET) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_DELETE) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_IF_PRESENT) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_IF_ABSENT) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_RENEW) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_COUNTER_BOUNDED) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_WORKER_NEEDS_OPEN) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_LOG_ERROR) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_LOG_WARNING) < 0 ||
                   PyModule_AddIntMacro(module, RATEMAP_LOG_SYNCER) < 0))
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0)
        Py_CLEAR(module);
#endif
    return module;
}
