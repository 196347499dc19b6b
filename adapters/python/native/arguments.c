#include "arguments.h"

static const char *const names[ARGUMENT_COUNT] = {"policy", "key", "cost"};

static bool sort_keyword(const char *function, PyObject *keyword, PyObject *value, Py_ssize_t count,
                         PyObject *sorted[ARGUMENT_COUNT])
{
    for (Py_ssize_t i = count; i-- > 0;) {
        if (PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            continue;
        if (sorted[i])
            return PyErr_Format(PyExc_TypeError, "%s() got %R twice", function, keyword);
        sorted[i] = value;
        return true;
    }
    return PyErr_Format(PyExc_TypeError, "%s() has no argument %R", function, keyword);
}

bool arguments_sort(const char *function, struct call call, Py_ssize_t count,
                    PyObject *sorted[ARGUMENT_COUNT])
{
    for (Py_ssize_t i = 0; i < ARGUMENT_COUNT; i++)
        sorted[i] = i < call.positional ? call.values[i] : NULL;
    if (call.positional > count)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments", function, count);

    for (Py_ssize_t i = 0; call.keywords && i < PyTuple_GET_SIZE(call.keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(call.keywords, i);
        if (!sort_keyword(function, keyword, call.values[call.positional + i], count, sorted))
            return false;
    }
    if (!sorted[ARGUMENT_POLICY] || !sorted[ARGUMENT_KEY])
        return PyErr_Format(PyExc_TypeError, "%s() needs a policy and a key", function);
    return true;
}

/* Bytes that os.fsdecode could not read become themselves again, as the command line has them. */
static PyObject *encode_key(PyObject *key)
{
    if (PyUnicode_GET_LENGTH(key) > RATEMAP_KEY_MAX)
        return raise_status(RATEMAP_ERR_KEY, NULL);

    PyObject *encoded = PyUnicode_AsEncodedString(key, "utf-8", "surrogateescape");
    if (encoded || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        return encoded;
    PyErr_Clear();
    return raise_as(RATEMAP_ERR_KEY, "the key has a lone surrogate, so no UTF-8; give it as bytes");
}

/* Returns a new reference to what holds the bytes. */
static PyObject *read_key(PyObject *key, ratemap_text *bytes)
{
    if (PyUnicode_Check(key) && PyUnicode_IS_COMPACT_ASCII(key)) {
        *bytes = (ratemap_text){PyUnicode_DATA(key), (size_t)PyUnicode_GET_LENGTH(key)};
        return Py_NewRef(key);
    }
    if (!PyUnicode_Check(key) && !PyBytes_Check(key))
        return PyErr_Format(PyExc_TypeError, "a key is a str or bytes, not %.80s",
                            Py_TYPE(key)->tp_name);

    PyObject *holder = PyBytes_Check(key) ? Py_NewRef(key) : encode_key(key);
    if (holder)
        *bytes = (ratemap_text){PyBytes_AS_STRING(holder), (size_t)PyBytes_GET_SIZE(holder)};
    return holder;
}

/* `cost` may be NULL. */
static bool read_cost(PyObject *cost, double *number)
{
    *number = 1;
    if (!cost)
        return true;

    *number = PyLong_CheckExact(cost) ? PyLong_AsDouble(cost) : PyFloat_AsDouble(cost);
    if (*number != -1 || !PyErr_Occurred())
        return true;
    if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        raise_status(RATEMAP_ERR_COST, NULL);
    } else if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Format(PyExc_TypeError, "a cost is a number, not %.80s", Py_TYPE(cost)->tp_name);
    }
    return false;
}

PyObject *arguments_request(struct core *core, PyObject *const sorted[ARGUMENT_COUNT],
                            ratemap_request *request)
{
    ratemap_policy *policy = core_find(core, sorted[ARGUMENT_POLICY]);
    ratemap_text key = {0};
    double cost;

    if (!policy || !read_cost(sorted[ARGUMENT_COST], &cost))
        return NULL;

    PyObject *holder = read_key(sorted[ARGUMENT_KEY], &key);
    *request = (ratemap_request){.policy = policy,
                                 .key = key.start,
                                 .key_len = key.length,
                                 .cost = cost,
                                 .flags = RATEMAP_NOWAIT};
    return holder;
}
