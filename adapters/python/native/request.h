/* An HTTP request's check, for the middleware. */
#pragma once

#include "native.h"

/* Takes (method, target, peer, headers), and for one policy in place of the routes also (policy,
 * key, cost). `headers` is WSGI's environ or ASGI's list. Returns a decision that may be pending,
 * or None if no policy applies. */
PyObject *request_begin(struct core *core, PyObject *arguments);
