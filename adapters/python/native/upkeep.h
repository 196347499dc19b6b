/* The limiter's calls on whole policies. The dicts hold the fields of _records.py. */
#pragma once

#include "native.h"

PyObject *upkeep_apply(struct core *core, PyObject *arguments);
PyObject *upkeep_policies(struct core *core, PyObject *nothing);
PyObject *upkeep_stats(struct core *core, PyObject *name);
PyObject *upkeep_describe(struct core *core, PyObject *name);
