/* An HTTP request's check, for the middleware. */
#ifndef PYTHON_REQUEST_H
#define PYTHON_REQUEST_H

#include "core.h"

/* Takes (method, target, peer, headers), and for one policy in place of the routes also (policy,
 * key, cost). `headers` is WSGI's environ or ASGI's list. Returns a decision that may be pending,
 * or None if no policy applies. */
PyObject *request_begin(struct core *core, PyObject *arguments);

#endif
