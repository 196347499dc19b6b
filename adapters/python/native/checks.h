/* The limiter's calls on keys. */
#pragma once

#include "native.h"

typedef PyObject *key_method(struct core *core, PyObject *const *values, Py_ssize_t positional,
                             PyObject *keywords);

key_method checks_check, checks_peek, checks_refund, checks_charge, checks_reset;

/* All or nothing, without waiting: the decision may be pending. */
PyObject *checks_begin(struct core *core, PyObject *requests);
