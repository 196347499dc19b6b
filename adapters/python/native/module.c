#include "decision.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ratemap._native",
    .m_doc = "The library's calls. Nothing here sleeps: the package does that.",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);

    if (module &&
        (PyModule_AddType(module, &core_type) < 0 || PyModule_AddType(module, &decision_type) < 0 ||
         PyModule_AddStringConstant(module, "VERSION", ratemap_version()) < 0 ||
         PyModule_AddIntMacro(module, RATEMAP_REQUESTS_MAX) < 0 ||
         PyModule_AddIntMacro(module, RATEMAP_OPEN_ATTACH_ONLY) < 0 ||
         PyModule_AddIntMacro(module, RATEMAP_OPEN_PRIVATE) < 0 ||
         PyModule_AddIntMacro(module, RATEMAP_OPEN_OR_ATTACH) < 0))
        Py_CLEAR(module);
    return module;
}
