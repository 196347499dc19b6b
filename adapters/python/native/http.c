/* The library asks for headers inside a read-side section. So the callbacks only walk what is
 * there: an allocation, a hash or a comparison could run Python code, and so let go of the GIL.
 */
#include "request.h"

#include "arguments.h"
#include "decision.h"

/* WSGI keeps a request's bytes as Latin-1, which is how CPython stores such a str. */
static bool read_text(PyObject *object, ratemap_text *text)
{
    if (PyBytes_Check(object))
        *text = (ratemap_text){PyBytes_AS_STRING(object), (size_t)PyBytes_GET_SIZE(object)};
    else if (PyUnicode_Check(object))
        *text = (ratemap_text){PyUnicode_DATA(object),
                               (size_t)PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object)};
    else
        return false;
    return true;
}

static int convert_text(PyObject *object, void *text)
{
    if (read_text(object, text))
        return true;
    PyErr_Format(PyExc_TypeError, "the server gave %.80R as a request's method, target or client",
                 object);
    return false;
}

static bool is_variable_for(ratemap_text variable, const char *name, size_t length)
{
    static const char prefix[] = "HTTP_";
    bool is_bare = strcmp(name, "content-type") == 0 || strcmp(name, "content-length") == 0;
    size_t skipped = is_bare ? 0 : sizeof prefix - 1;

    if (variable.length != skipped + length || memcmp(variable.start, prefix, skipped) != 0)
        return false;
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)variable.start[skipped + i] !=
            (name[i] == '-' ? '_' : Py_TOUPPER(name[i])))
            return false;
    }
    return true;
}

static bool next_in_environ(void *variables, const char *name, size_t *cursor, ratemap_text *value)
{
    Py_ssize_t position = (Py_ssize_t)*cursor;
    size_t length = strlen(name);
    PyObject *key, *item;
    ratemap_text variable;

    while (PyDict_Next(variables, &position, &key, &item)) {
        if (read_text(key, &variable) && is_variable_for(variable, name, length) &&
            read_text(item, value)) {
            *cursor = (size_t)position;
            return true;
        }
    }
    return false;
}

static bool next_in_list(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    PyObject *list = context;
    size_t length = strlen(name);
    ratemap_text found;

    while (*cursor < (size_t)PyList_GET_SIZE(list)) {
        PyObject *pair = PyList_GET_ITEM(list, (Py_ssize_t)*cursor);
        ++*cursor;
        if ((!PyTuple_Check(pair) && !PyList_Check(pair)) || Py_SIZE(pair) != 2)
            continue;

        PyObject **items = PySequence_Fast_ITEMS(pair);
        if (read_text(items[0], &found) && found.length == length &&
            strncasecmp(found.start, name, length) == 0 && read_text(items[1], value))
            return true;
    }
    return false;
}

static PyObject *check_by_routes(struct core *core, const ratemap_http_request *request)
{
    ratemap_match match;
    int status = ratemap_route_match(core->map, request, &match);

    if (status == RATEMAP_ERR_KEY)
        return raise_as(status, "a part of the key is too long, or is given twice");
    if (status < 0)
        return raise_status(status, NULL);
    if (match.count == 0) {
        ratemap_route_check(&match, &(ratemap_decision){0}, NULL); /* for the route's counter */
        Py_RETURN_NONE;
    }
    for (size_t i = 0; i < match.count; i++) {
        if (!core_remember_name(core, match.requests[i].policy))
            return NULL;
    }

    PyObject *route = PyUnicode_FromString(ratemap_route_name(match.route));
    struct decision *decision = route ? decision_new(core, (Py_ssize_t)match.count) : NULL;
    if (decision) {
        decision->route = Py_NewRef(route);
        ratemap_route_check(&match, &decision->outcome, decision_each(decision));
    }
    Py_XDECREF(route);
    return decision_or_error(decision);
}

static PyObject *check_by_policy(struct core *core, const ratemap_http_request *http,
                                 PyObject *const sorted[ARGUMENT_COUNT])
{
    ratemap_request request;
    PyObject *holder = arguments_request(core, sorted, &request);
    char key[RATEMAP_KEY_MAX];

    if (!holder)
        return NULL;

    int length =
        ratemap_http_key(core->map, http, (ratemap_text){request.key, request.key_len}, key);
    Py_DECREF(holder);
    if (length < 0)
        return raise_status(length, NULL);
    request.key = key;
    request.key_len = (size_t)length;

    struct decision *decision = decision_new(core, 1);
    if (decision)
        ratemap_check_all(&request, 1, &decision->outcome, NULL);
    return decision_or_error(decision);
}

PyObject *request_begin(struct core *core, PyObject *arguments)
{
    ratemap_http_request request = {.size = sizeof request, .flags = RATEMAP_NOWAIT};
    PyObject *headers, *sorted[ARGUMENT_COUNT] = {0};

    if (!PyArg_ParseTuple(arguments, "O&O&O&O|OOO", convert_text, &request.method, convert_text,
                          &request.target, convert_text, &request.peer_text, &headers,
                          &sorted[ARGUMENT_POLICY], &sorted[ARGUMENT_KEY], &sorted[ARGUMENT_COST]))
        return NULL;
    if (!PyDict_Check(headers) && !PyList_Check(headers))
        return PyErr_Format(PyExc_TypeError, "the headers must be in a dict or a list");
    request.next_header = PyDict_Check(headers) ? next_in_environ : next_in_list;
    request.context = headers;
    if (!core_enter(core))
        return NULL;

    PyObject *result = sorted[ARGUMENT_KEY] ? check_by_policy(core, &request, sorted)
                                            : check_by_routes(core, &request);
    core_leave(core);
    return result;
}
