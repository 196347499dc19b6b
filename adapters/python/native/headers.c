/* Reads headers from a WSGI environ or a list of pairs, and merges a response's headers with ours.
 *
 * The library reads a request's headers inside an RCU read-side section, so the callbacks only scan
 * existing objects. An allocation, hash or comparison could run Python code and release the GIL. */
#include "native.h"

#define CAPSULE_NAME "ratemap headers"

struct saved_headers {
    size_t count;
    ratemap_header headers[RATEMAP_HEADERS_MAX];
};

/* WSGI decodes a request's bytes as Latin-1, and CPython stores such a str as those same bytes. */
bool read_text(PyObject *object, ratemap_text *text)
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

static bool is_separator(char byte)
{
    return byte == '-' || byte == '_';
}

/* Whether `found` is `name`, in which "?" stands for either separator. */
static bool is_header_name(ratemap_text found, const char *name, size_t length)
{
    if (found.length != length)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (name[i] == '?' ? !is_separator(found.start[i])
                           : Py_TOLOWER(found.start[i]) != Py_TOLOWER(name[i]))
            return false;
    }
    return true;
}

/* Whether `variable` is the CGI name of the header `name`, such as HTTP_X_KEY for x-key. */
static bool is_variable_for(ratemap_text variable, const char *name, size_t length)
{
    static const char prefix[] = "HTTP_";
    size_t skipped = variable.length == length ? 0 : sizeof prefix - 1;

    if (variable.length != skipped + length || memcmp(variable.start, prefix, skipped) != 0)
        return false;
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)variable.start[skipped + i] !=
            (name[i] == '-' || name[i] == '?' ? '_' : Py_TOUPPER(name[i])))
            return false;
    }

    bool is_bare = strcmp(variable.start + skipped, "CONTENT_TYPE") == 0 ||
                   strcmp(variable.start + skipped, "CONTENT_LENGTH") == 0;
    return is_bare == (skipped == 0);
}

bool next_in_environ(void *variables, const char *name, size_t *cursor, ratemap_text *value)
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

static bool is_line_of(PyObject *pair, const char *name, size_t length, ratemap_text *value)
{
    ratemap_text found;

    if ((!PyTuple_Check(pair) && !PyList_Check(pair)) || Py_SIZE(pair) != 2)
        return false;

    PyObject **items = PySequence_Fast_ITEMS(pair);
    return read_text(items[0], &found) && is_header_name(found, name, length) &&
           read_text(items[1], value);
}

bool next_in_list(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    PyObject *list = context;
    size_t length = strlen(name);

    while (*cursor < (size_t)PyList_GET_SIZE(list)) {
        if (is_line_of(PyList_GET_ITEM(list, (Py_ssize_t)(*cursor)++), name, length, value))
            return true;
    }
    return false;
}

bool headers_attach(PyObject *headers, ratemap_http_request *http)
{
    if (!PyDict_Check(headers) && !PyList_Check(headers))
        return TYPE_ERROR("the headers must be in a dict or a list");
    http->next_header = PyDict_Check(headers) ? next_in_environ : next_in_list;
    http->flags |= PyDict_Check(headers) ? RATEMAP_JOINED_HEADERS : 0;
    http->context = headers;
    return true;
}

/* ---- Response headers ---- */

static void free_saved(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

PyObject *headers_save(const ratemap_decision *decision)
{
    struct saved_headers *saved = PyMem_Malloc(sizeof *saved);

    if (!saved)
        return PyErr_NoMemory();
    saved->count = decision ? ratemap_headers(decision, saved->headers, RATEMAP_HEADERS_MAX) : 0;

    PyObject *capsule = PyCapsule_New(saved, CAPSULE_NAME, free_saved);
    if (!capsule)
        PyMem_Free(saved);
    return capsule;
}

static bool remove_lines(PyObject *list, const char *name)
{
    ratemap_text value;

    for (size_t cursor = 0; next_in_list(list, name, &cursor, &value);) {
        if (PySequence_DelItem(list, (Py_ssize_t)--cursor) < 0)
            return false;
    }
    return true;
}

/* ASGI wants bytes, with names in lower case. */
bool headers_append(PyObject *list, const ratemap_header *header, bool for_asgi)
{
    PyObject *(*from_string)(const char *) = for_asgi ? PyBytes_FromString : PyUnicode_FromString;
    PyObject *name = from_string(header->name);
    PyObject *value = name ? from_string(header->value) : NULL;
    PyObject *pair = value ? PyTuple_Pack(2, name, value) : NULL;

    if (pair && for_asgi) {
        for (char *at = PyBytes_AS_STRING(name); *at; at++)
            *at = (char)Py_TOLOWER(*at);
    }

    bool is_added = pair && PyList_Append(list, pair) == 0;
    Py_XDECREF(name);
    Py_XDECREF(value);
    Py_XDECREF(pair);
    return is_added;
}

/* See _native.pyi for the arguments. */
PyObject *headers_merge(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count)
{
    enum { OWN, SAVED, FOR_ASGI, PARAMETER_COUNT };
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];

    if (count != PARAMETER_COUNT)
        return TYPE_ERROR("merge_headers() takes %d arguments", PARAMETER_COUNT);

    bool for_asgi = Py_IsTrue(values[FOR_ASGI]);
    const struct saved_headers *saved = PyCapsule_GetPointer(values[SAVED], CAPSULE_NAME);
    PyObject *list = saved ? PySequence_List(values[OWN]) : NULL;
    if (list)
        ratemap_merge_headers(saved->headers, saved->count, next_in_list, list, actions);
    for (size_t i = 0; list && i < saved->count; i++) {
        const ratemap_header *header = &saved->headers[i];

        if ((actions[i] == RATEMAP_HEADER_REPLACE && !remove_lines(list, header->name)) ||
            (actions[i] != RATEMAP_HEADER_SKIP && !headers_append(list, header, for_asgi)))
            Py_CLEAR(list);
    }
    return list;
}
