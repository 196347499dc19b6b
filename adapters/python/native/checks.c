/* The limiter's calls on keys: check, peek, refund, charge, reset and the multi-check. */
#include "native.h"

enum { POLICY, KEY, COST, PARAMETER_COUNT };

typedef void key_call(const ratemap_request *request, struct decision *out);

/* Puts vectorcall arguments in parameter order. The function takes the first `limit` parameters. */
static bool bind_arguments(const char *function, PyObject *const *values, Py_ssize_t count,
                           PyObject *keywords, Py_ssize_t limit, PyObject *bound[PARAMETER_COUNT])
{
    static const char *const names[PARAMETER_COUNT] = {"policy", "key", "cost"};

    for (Py_ssize_t i = 0; i < PARAMETER_COUNT; i++)
        bound[i] = i < count ? values[i] : NULL;
    if (count > limit)
        return TYPE_ERROR("%s() takes at most %zd arguments", function, limit);

    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        Py_ssize_t index = limit - 1;

        while (index >= 0 && PyUnicode_CompareWithASCIIString(keyword, names[index]) != 0)
            index--;
        if (index < 0)
            return TYPE_ERROR("%s() has no argument %R", function, keyword);
        if (bound[index])
            return TYPE_ERROR("%s() got %R twice", function, keyword);
        bound[index] = values[count + i];
    }
    return (bound[POLICY] && bound[KEY]) || TYPE_ERROR("%s() needs a policy and a key", function);
}

/* surrogateescape reverses os.fsdecode, so the key has the same bytes as on the command line. */
static PyObject *encode_key(PyObject *key)
{
    if (!PyUnicode_Check(key))
        return TYPE_ERROR("the key must be a str or bytes, not %.80s", Py_TYPE(key)->tp_name);
    if (PyUnicode_GET_LENGTH(key) > RATEMAP_KEY_MAX)
        return raise_code(RATEMAP_ERR_KEY, NULL);

    PyObject *encoded = PyUnicode_AsEncodedString(key, "utf-8", "surrogateescape");
    if (encoded || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        return encoded;
    PyErr_Clear();
    return raise_code(RATEMAP_ERR_KEY, "the key contains a lone surrogate; pass it as bytes");
}

PyObject *parse_key(PyObject *key, ratemap_text *bytes)
{
    if (PyUnicode_Check(key) && PyUnicode_IS_COMPACT_ASCII(key)) {
        *bytes = (ratemap_text){PyUnicode_DATA(key), (size_t)PyUnicode_GET_LENGTH(key)};
        return Py_NewRef(key);
    }

    PyObject *owner = PyBytes_Check(key) ? Py_NewRef(key) : encode_key(key);
    if (owner)
        *bytes = (ratemap_text){PyBytes_AS_STRING(owner), (size_t)PyBytes_GET_SIZE(owner)};
    return owner;
}

PyObject *decode_key(const char *bytes, size_t length)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)length, "surrogateescape");
}

bool parse_cost(PyObject *cost, double *number)
{
    *number = PyLong_CheckExact(cost) ? PyLong_AsDouble(cost) : PyFloat_AsDouble(cost);
    if (*number != -1 || !PyErr_Occurred())
        return true;
    if (PyErr_ExceptionMatches(PyExc_TypeError))
        return TYPE_ERROR("the cost must be a number, not %.80s", Py_TYPE(cost)->tp_name);
    if (!PyErr_ExceptionMatches(PyExc_OverflowError))
        return false;
    PyErr_Clear();
    return raise_code(RATEMAP_ERR_COST, NULL);
}

/* Fills a non-blocking request. Returns a new reference to the owner of the key's bytes. */
static PyObject *parse_request(struct limiter *self, PyObject *const bound[PARAMETER_COUNT],
                               ratemap_request *request)
{
    ratemap_policy *policy = limiter_find(self, bound[POLICY]);
    ratemap_text key = {0};
    double cost = 1;

    if (!policy || (bound[COST] && !parse_cost(bound[COST], &cost)))
        return NULL;

    PyObject *owner = parse_key(bound[KEY], &key);
    *request = (ratemap_request){policy, key.start, key.length, cost,
                                 .flags = RATEMAP_NOWAIT | RATEMAP_OWNED};
    return owner;
}

/* Python code reattaches and starts the syncer, because it also passes on what those log. */
static inline bool prepare_if_needed(struct limiter *self)
{
    if (!ratemap_worker_needs(self->worker, NULL))
        return true;

    PyObject *result = PyObject_CallMethod((PyObject *)self, "_prepare_now", NULL);
    Py_XDECREF(result);
    return result != NULL;
}

/* Releasing the GIL can cost a whole switch interval, so only a cluster policy does it. */
static void call_blocking(const struct limiter *self, key_call *call,
                          const ratemap_request *request, struct decision *out)
{
    ratemap_policy_info info = {.size = sizeof info};
    bool may_block = self->has_cluster_policy &&
                     ratemap_policy_describe(request->policy, &info) == RATEMAP_OK &&
                     strcmp(info.scope, "cluster") == 0;
    PyThreadState *thread = may_block ? PyEval_SaveThread() : NULL;

    call(request, out);
    if (thread)
        PyEval_RestoreThread(thread);
}

static void peek(const ratemap_request *request, struct decision *out)
{
    ratemap_peek(request->policy, request->key, request->key_len, request->cost, &out->value);
}

static void charge(const ratemap_request *request, struct decision *out)
{
    ratemap_charge(request->policy, request->key, request->key_len, request->cost, &out->value);
}

static void refund(const ratemap_request *request, struct decision *out)
{
    ratemap_request blocking = *request;

    blocking.flags = 0;
    ratemap_refund_with(&blocking, &out->refunded, &out->value);
}

static void reset(const ratemap_request *request, struct decision *out)
{
    int status = ratemap_reset(request->policy, request->key, request->key_len);

    out->value = (ratemap_decision){.status = status, .policy = request->policy};
}

/* A NULL `call` means a check. Python code waits for a pending one, so that signals are handled. */
static inline PyObject *call_on_key(struct limiter *self, PyObject *const *values, Py_ssize_t count,
                                    PyObject *keywords, const char *name, key_call *call)
{
    PyObject *bound[PARAMETER_COUNT];
    ratemap_request request;

    LOCK_LIMITER(self);
    if (!bind_arguments(name, values, count, keywords, call == reset ? COST : PARAMETER_COUNT,
                        bound) ||
        !limiter_enter(self))
        return NULL;

    PyObject *key = prepare_if_needed(self) ? parse_request(self, bound, &request) : NULL;
    struct decision *decision = key ? decision_new(self, 1) : NULL;
    if (decision && call)
        call_blocking(self, call, &request, decision);
    else if (decision)
        ratemap_check_all(&request, 1, &decision->value, NULL);
    Py_XDECREF(key);

    PyObject *result = limiter_leave(self, decision_or_error(decision));
    if (result && call == reset)
        Py_SETREF(result, Py_NewRef(Py_None));
    else if (result && decision->value.status == RATEMAP_PENDING)
        Py_SETREF(result, PyObject_CallMethod((PyObject *)self, "_resolve", "O", result));
    return result;
}

#define DEFINE_KEY_METHOD(name, call)                                                              \
    PyObject *limiter_##name(struct limiter *self, PyObject *const *values, Py_ssize_t count,      \
                             PyObject *keywords)                                                   \
    {                                                                                              \
        return call_on_key(self, values, count, keywords, #name, call);                            \
    }

DEFINE_KEY_METHOD(check, NULL)
DEFINE_KEY_METHOD(peek, peek)
DEFINE_KEY_METHOD(refund, refund)
DEFINE_KEY_METHOD(charge, charge)
DEFINE_KEY_METHOD(reset, reset)

static PyObject *parse_tuple(struct limiter *self, PyObject *tuple, ratemap_request *request)
{
    Py_ssize_t size = PyTuple_Check(tuple) ? PyTuple_GET_SIZE(tuple) : 0;
    PyObject *bound[PARAMETER_COUNT] = {0};

    if (size < COST || size > PARAMETER_COUNT)
        return TYPE_ERROR("a request must be (policy, key) or (policy, key, cost), not %.80R",
                          tuple);
    for (Py_ssize_t i = 0; i < size; i++)
        bound[i] = PyTuple_GET_ITEM(tuple, i);
    return parse_request(self, bound, request);
}

/* Checks a tuple of requests, all or nothing. It never blocks, so the decision may be pending. */
PyObject *limiter_begin(struct limiter *self, PyObject *tuples)
{
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    PyObject *keys[RATEMAP_REQUESTS_MAX];
    size_t count = PyTuple_Check(tuples) ? (size_t)PyTuple_GET_SIZE(tuples) : 0, parsed = 0;

    LOCK_LIMITER(self);
    if (count < 1 || count > RATEMAP_REQUESTS_MAX)
        return PyErr_Format(PyExc_ValueError, "pass 1 to %d requests", RATEMAP_REQUESTS_MAX);
    if (!limiter_enter(self))
        return NULL;
    while (parsed < count &&
           (keys[parsed] = parse_tuple(self, PyTuple_GET_ITEM(tuples, parsed), &requests[parsed])))
        parsed++;

    struct decision *decision = parsed == count ? decision_new(self, count) : NULL;
    if (decision)
        ratemap_check_all(requests, count, &decision->value, count > 1 ? decision->each : NULL);
    while (parsed-- > 0)
        Py_DECREF(keys[parsed]);
    return limiter_leave(self, decision_or_error(decision));
}
