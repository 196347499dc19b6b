/* What `body` and `cors` in [http] add to a response that refuses a request. */
#include "native.h"

static PyObject *to_tuple(const ratemap_refusal *refusal)
{
    PyObject *cors = PyList_New(0);

    for (size_t i = 0; cors && i < refusal->header_count; i++) {
        if (!headers_append(cors, &refusal->headers[i], false))
            Py_CLEAR(cors);
    }
    return cors ? Py_BuildValue("zyN", refusal->content_type, refusal->body, cors) : NULL;
}

/* See _native.pyi for the arguments. Returns None if there is nothing to add. */
PyObject *limiter_refusal(struct limiter *self, PyObject *const *values, Py_ssize_t count)
{
    enum { HEADERS, STATUS, CAUSE, PARAMETER_COUNT };
    ratemap_http_request http = {.size = sizeof http};
    ratemap_refusal refusal = {.size = sizeof refusal};

    if (count != PARAMETER_COUNT)
        return TYPE_ERROR("_refusal() takes %d arguments", PARAMETER_COUNT);

    const struct decision *denial =
        Py_IS_TYPE(values[CAUSE], &decision_type) ? (struct decision *)values[CAUSE] : NULL;
    ratemap_decision error = {.status = denial ? 0 : (int)PyLong_AsLong(values[CAUSE])};
    int status = (int)PyLong_AsLong(values[STATUS]);
    if (PyErr_Occurred() || !headers_attach(values[HEADERS], &http))
        return NULL;

    LOCK_LIMITER(self);
    if (self->is_open && self->ref && (!denial || denial->limiter == self))
        ratemap_http_refusal(self->ref->map, &http, status, denial ? &denial->value : &error,
                             &refusal);
    if (!refusal.content_type && refusal.header_count == 0)
        Py_RETURN_NONE;
    return to_tuple(&refusal);
}
