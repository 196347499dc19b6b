/* A decision of the middleware keeps its worker's check while that is pending, or waits for the
 * response. Closing the limiter closes the worker, so the check is then only freed. */
#include "native.h"

void settlement_hold(struct decision *decision, ratemap_worker_check *check)
{
    decision->check = check;
    decision->owner = getpid();
}

/* A forked child must not settle its parent's request. */
static ratemap_worker_check *usable_check(const struct decision *decision)
{
    return decision->limiter->is_open && decision->owner == getpid() ? decision->check : NULL;
}

/* The ticket and the permits belong to the decision. */
void settlement_end(struct decision *decision)
{
    LOCK_LIMITER(decision->limiter);
    if (decision->check && decision->check->has_decision)
        ratemap_worker_end(usable_check(decision), RATEMAP_END_KEEP_PERMITS);
    free(decision->check);
    decision->check = NULL;
}

/* See _native.pyi for the arguments. */
PyObject *decision_respond(struct decision *self, PyObject *arguments)
{
    ratemap_http_response response = {sizeof response, .next_header = next_in_list};
    PyObject *headers;

    if (!PyArg_ParseTuple(arguments, "iO!", &response.status, &PyList_Type, &headers))
        return NULL;
    response.context = headers;

    LOCK_LIMITER(self->limiter);
    if (self->check)
        ratemap_worker_respond(usable_check(self), &response);
    Py_RETURN_NONE;
}
