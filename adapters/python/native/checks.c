#include "checks.h"

#include "arguments.h"
#include "decision.h"

typedef int key_call(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                     ratemap_decision *out);

static bool may_wait(const struct core *core, const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    return core->has_met_cluster && ratemap_policy_describe(policy, &info) == RATEMAP_OK &&
           strcmp(info.scope, "cluster") == 0;
}

/* Giving up the GIL can cost a whole switch interval, so a host's policy keeps it. */
static void run_blocking(const struct core *core, key_call *action, const ratemap_request *request,
                         ratemap_decision *out)
{
    PyThreadState *thread = may_wait(core, request->policy) ? PyEval_SaveThread() : NULL;

    action(request->policy, request->key, request->key_len, request->cost, out);
    if (thread)
        PyEval_RestoreThread(thread);
}

/* With no `action`, a check that may be left pending. */
static inline PyObject *run(struct core *core, const char *name, struct call call, Py_ssize_t count,
                            key_call *action)
{
    PyObject *sorted[ARGUMENT_COUNT];
    ratemap_request request;

    if (!arguments_sort(name, call, count, sorted) || !core_enter(core))
        return NULL;

    PyObject *key = arguments_request(core, sorted, &request);
    struct decision *decision = key && core_tend_syncer(core) ? decision_new(core, 0) : NULL;
    if (decision && action)
        run_blocking(core, action, &request, &decision->outcome);
    else if (decision)
        ratemap_check_all(&request, 1, &decision->outcome, NULL);

    PyObject *result = decision_or_error(decision);
    Py_XDECREF(key);
    core_leave(core);
    return result;
}

PyObject *checks_check(struct core *core, PyObject *const *values, Py_ssize_t positional,
                       PyObject *keywords)
{
    PyObject *decision =
        run(core, "check", (struct call){values, positional, keywords}, ARGUMENT_COUNT, NULL);

    if (decision && ((struct decision *)decision)->outcome.status == RATEMAP_PENDING)
        Py_SETREF(decision, PyObject_CallMethod((PyObject *)core, "_settle", "O", decision));
    return decision;
}

PyObject *checks_peek(struct core *core, PyObject *const *values, Py_ssize_t positional,
                      PyObject *keywords)
{
    struct call call = {values, positional, keywords};

    return run(core, "peek", call, ARGUMENT_COUNT, ratemap_peek);
}

PyObject *checks_refund(struct core *core, PyObject *const *values, Py_ssize_t positional,
                        PyObject *keywords)
{
    struct call call = {values, positional, keywords};

    return run(core, "refund", call, ARGUMENT_COUNT, ratemap_refund);
}

PyObject *checks_charge(struct core *core, PyObject *const *values, Py_ssize_t positional,
                        PyObject *keywords)
{
    struct call call = {values, positional, keywords};

    return run(core, "charge", call, ARGUMENT_COUNT, ratemap_charge);
}

static int reset(ratemap_policy *policy, const void *key, size_t key_len, double cost,
                 ratemap_decision *out)
{
    (void)cost;
    *out = (ratemap_decision){.status = ratemap_reset(policy, key, key_len), .policy = policy};
    return out->status;
}

PyObject *checks_reset(struct core *core, PyObject *const *values, Py_ssize_t positional,
                       PyObject *keywords)
{
    struct call call = {values, positional, keywords};
    PyObject *decision = run(core, "reset", call, ARGUMENT_COST, reset);

    if (!decision)
        return NULL;
    Py_DECREF(decision);
    Py_RETURN_NONE;
}

static PyObject *read_request(struct core *core, PyObject *tuple, ratemap_request *request)
{
    Py_ssize_t size = PyTuple_Check(tuple) ? PyTuple_GET_SIZE(tuple) : 0;
    PyObject *sorted[ARGUMENT_COUNT] = {0};

    if (size < ARGUMENT_COST || size > ARGUMENT_COUNT)
        return PyErr_Format(PyExc_TypeError,
                            "a request is (policy, key) or (policy, key, cost), not %.80R", tuple);
    for (Py_ssize_t i = 0; i < size; i++)
        sorted[i] = PyTuple_GET_ITEM(tuple, i);
    return arguments_request(core, sorted, request);
}

static PyObject *check_tuples(struct core *core, PyObject *tuples, Py_ssize_t count)
{
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    PyObject *keys[RATEMAP_REQUESTS_MAX];
    Py_ssize_t done = 0;

    for (; done < count; done++) {
        keys[done] = read_request(core, PyTuple_GET_ITEM(tuples, done), &requests[done]);
        if (!keys[done])
            break;
    }

    struct decision *decision = done == count ? decision_new(core, count) : NULL;
    if (decision)
        ratemap_check_all(requests, (size_t)count, &decision->outcome, decision_each(decision));
    while (done-- > 0)
        Py_DECREF(keys[done]);
    return decision_or_error(decision);
}

PyObject *checks_begin(struct core *core, PyObject *requests)
{
    if (!PyTuple_Check(requests))
        return PyErr_Format(PyExc_TypeError, "the requests must be in a tuple");

    Py_ssize_t count = PyTuple_GET_SIZE(requests);
    if (count < 1 || count > RATEMAP_REQUESTS_MAX)
        return PyErr_Format(PyExc_ValueError, "give 1 to %d requests", RATEMAP_REQUESTS_MAX);
    if (!core_enter(core))
        return NULL;

    PyObject *result = check_tuples(core, requests, count);
    core_leave(core);
    return result;
}
