/* From Python's values to the library's. False and NULL come with an exception. */
#pragma once

#include "native.h"

enum { ARGUMENT_POLICY, ARGUMENT_KEY, ARGUMENT_COST, ARGUMENT_COUNT };

/* A vectorcall's arguments. */
struct call {
    PyObject *const *values;
    Py_ssize_t positional;
    PyObject *keywords;
};

/* Puts the first `count` of policy, key and cost in their places. A missing cost is NULL. */
bool arguments_sort(const char *function, struct call call, Py_ssize_t count,
                    PyObject *sorted[ARGUMENT_COUNT]);

/* Fills a request that never waits. Returns a new reference to what holds the key's bytes. */
PyObject *arguments_request(struct core *core, PyObject *const sorted[ARGUMENT_COUNT],
                            ratemap_request *request);
