/* Checks a WSGI or ASGI request for the middleware. */
#include "native.h"

/* Takes over the check, with its ticket and permits. Returns a Decision, or None if no policy
 * applies. */
static PyObject *to_decision(struct limiter *self, ratemap_worker_check *check,
                             ratemap_worker_ref *ref)
{
    if (!check || check->outcome == RATEMAP_OUTCOME_EXEMPT) {
        free(check);
        Py_RETURN_NONE;
    }

    struct decision *decision = decision_for(self, check->route, check->requests, check->count);
    if (!decision) {
        ratemap_worker_end(check, 0);
        free(check);
        return NULL;
    }
    decision->ref = ratemap_worker_ref_retain(ref);
    decision_copy_result(decision, check);
    if (check->needs_response || check->outcome == RATEMAP_OUTCOME_PENDING)
        settlement_hold(decision, check);
    else
        free(check);
    return (PyObject *)decision;
}

static PyObject *begin(struct limiter *self, ratemap_worker_request *request)
{
    ratemap_worker_check *check;
    ratemap_error error;

    if ((!self->ref || ratemap_worker_needs(self->worker, self->ref) & RATEMAP_WORKER_NEEDS_REF) &&
        !limiter_update_ref(self, &error)) {
        ratemap_worker_count_failure(self->worker, error.code, request->flags);
        return raise_code(error.code, error.message);
    }
    request->ref = self->ref;

    /* Another thread may replace the limiter's reference while the decision is being built. */
    ratemap_worker_ref *ref = self->closes_early ? ratemap_worker_ref_retain(self->ref) : NULL;
    int status = ratemap_worker_begin(self->worker, request, &check, &error);
    if (status < 0)
        ratemap_worker_count_failure(self->worker, status, request->flags);
    status = check ? check->status : status;

    /* Also reattach if the region is unusable for another reason, such as corruption. */
    if (status < 0 && !RATEMAP_IS_CLIENT_ERROR(status) && status != RATEMAP_ERR_REMOVED &&
        ratemap_health(request->ref->map, NULL) < 0)
        ratemap_worker_describe_error(self->worker, request->ref, NULL, RATEMAP_ERR_DESTROYED,
                                      NULL);

    PyObject *result;
    if (status < 0 || status == RATEMAP_NEEDS_BODY) {
        free(check);
        result = status < 0 ? raise_code(status, error.message) : raise_body_needed();
    } else {
        result = to_decision(self, check, ref);
    }
    ratemap_worker_ref_release(ref);
    return result;
}

static PyObject *begin_with_rule(struct limiter *self, ratemap_worker_request request,
                                 PyObject *tuple)
{
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) != 3)
        return TYPE_ERROR("the rule must be (policy, key, cost)");

    PyObject **given = PySequence_Fast_ITEMS(tuple);
    ratemap_worker_rule rule = {0};
    bool has_policy = parse_policy_name(given[0], &rule.policy);
    PyObject *key =
        has_policy && parse_cost(given[2], &rule.cost) ? parse_key(given[1], &rule.key) : NULL;

    if (!key) {
        if (!PyErr_ExceptionMatches(PyExc_TypeError))
            ratemap_worker_count_failure(
                self->worker, has_policy ? RATEMAP_ERR_KEY : RATEMAP_ERR_REMOVED, request.flags);
        return NULL;
    }
    request.rules = &rule;
    request.rule_count = 1;

    PyObject *result = begin(self, &request);
    Py_DECREF(key);
    return result;
}

static bool read_target(PyObject *target, ratemap_http_request *http)
{
    if (!PyTuple_Check(target))
        return read_text(target, &http->target);
    return PyTuple_GET_SIZE(target) == 5 && read_text(PyTuple_GET_ITEM(target, 0), &http->target) &&
           read_text(PyTuple_GET_ITEM(target, 1), &http->mount) &&
           read_text(PyTuple_GET_ITEM(target, 2), &http->other_target) &&
           read_text(PyTuple_GET_ITEM(target, 3), &http->other_mount) &&
           read_text(PyTuple_GET_ITEM(target, 4), &http->host);
}

/* See _native.pyi for the arguments. Returns a decision that may be pending, or None. */
PyObject *limiter_begin_request(struct limiter *self, PyObject *const *values, Py_ssize_t count)
{
    enum { METHOD, TARGET, PEER, HEADERS, BODY, FAILS_CLOSED, RULE, PARAMETER_COUNT };
    ratemap_http_request http = {.size = sizeof http,
                                 .flags = RATEMAP_NOWAIT | RATEMAP_OWNED | RATEMAP_BODY_ON_DEMAND |
                                          RATEMAP_SEES_RESPONSE};
    ratemap_worker_request request = {sizeof request, &http, .flags = RATEMAP_BEGIN_NO_PREPARE};

    if (count != PARAMETER_COUNT)
        return TYPE_ERROR("_begin_request() takes %d arguments", PARAMETER_COUNT);
    if (!read_text(values[METHOD], &http.method) || !read_target(values[TARGET], &http) ||
        !read_text(values[PEER], &http.peer_text))
        return TYPE_ERROR("the method, target and client must be str or bytes");
    if (!Py_IsNone(values[BODY]) && !read_text(values[BODY], &http.body))
        return TYPE_ERROR("the body must be bytes");
    if (!headers_attach(values[HEADERS], &http))
        return NULL;
    request.flags |= Py_IsTrue(values[FAILS_CLOSED]) ? RATEMAP_BEGIN_FAIL_CLOSED : 0;

    LOCK_LIMITER(self);
    if (!limiter_enter(self))
        return NULL;
    return limiter_leave(self, Py_IsNone(values[RULE])
                                   ? begin(self, &request)
                                   : begin_with_rule(self, request, values[RULE]));
}

/* For a request that is refused outside limiter_begin_request. */
PyObject *limiter_count_invalid(struct limiter *self, PyObject *Py_UNUSED(unused))
{
    LOCK_LIMITER(self);
    if (self->is_open)
        ratemap_worker_count_failure(self->worker, RATEMAP_ERR_KEY, 0);
    Py_RETURN_NONE;
}
