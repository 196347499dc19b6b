/* Checks a WSGI or ASGI request for the middleware.
 *
 * The library reads headers inside an RCU read-side section, so the callbacks only scan existing
 * objects. An allocation, hash or comparison could run Python code and release the GIL. */
#include "native.h"

/* WSGI decodes a request's bytes as Latin-1, and CPython stores such a str as those same bytes. */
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

/* Whether `variable` is the CGI name of the header `name`, such as HTTP_X_KEY for x-key. */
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
        PyObject *pair = PyList_GET_ITEM(list, (Py_ssize_t)(*cursor)++);
        if ((!PyTuple_Check(pair) && !PyList_Check(pair)) || Py_SIZE(pair) != 2)
            continue;

        PyObject **items = PySequence_Fast_ITEMS(pair);
        if (read_text(items[0], &found) && found.length == length &&
            strncasecmp(found.start, name, length) == 0 && read_text(items[1], value))
            return true;
    }
    return false;
}

/* Returns a Decision, which takes over the ticket and permits; or None if no policy applies. */
static PyObject *to_decision(struct limiter *self, ratemap_worker_check *check)
{
    if (!check || check->outcome == RATEMAP_OUTCOME_EXEMPT)
        Py_RETURN_NONE;

    bool has_names =
        !check->route || limiter_save_name(self, check->route, ratemap_route_name(check->route));
    for (size_t i = 0; has_names && i < check->count; i++) {
        ratemap_policy *policy = check->requests[i].policy;
        has_names = limiter_save_name(self, policy, ratemap_policy_name(policy));
    }

    struct decision *decision = has_names ? decision_new(self, check->count) : NULL;
    if (!decision) {
        ratemap_worker_end(check, NULL);
        return NULL;
    }
    decision->ref = self->reattaches ? ratemap_worker_ref_retain(self->ref) : NULL;
    decision->route = check->route;
    decision->value = check->decision;
    memcpy(decision->each, check->each, (size_t)Py_SIZE(decision) * sizeof *check->each);
    return (PyObject *)decision;
}

static PyObject *begin(struct limiter *self, ratemap_http_request *http, ratemap_worker_rule *rule)
{
    ratemap_worker_check *check;
    ratemap_error error;

    if (!self->ref || ratemap_worker_needs(self->worker, self->ref) & RATEMAP_NEEDS_REF) {
        ratemap_worker_ref_release(self->ref);
        if (!(self->ref = ratemap_worker_acquire(self->worker, &error)))
            return raise_code(error.code, error.message);
    }

    ratemap_worker_request request = {
        sizeof request, http, rule, rule ? 1 : 0, RATEMAP_BEGIN_NO_PREPARE, .ref = self->ref};
    int status = ratemap_worker_begin(self->worker, &request, &check, &error);
    status = check ? check->status : status;

    /* Also reattach if the region is unusable for another reason, such as corruption. */
    if (status < 0 && !RATEMAP_IS_CLIENT_ERROR(status) && status != RATEMAP_ERR_REMOVED &&
        ratemap_health(request.ref->map, NULL) < 0)
        ratemap_worker_explain(self->worker, request.ref, NULL, RATEMAP_ERR_DESTROYED, NULL);

    PyObject *result = status < 0 ? raise_code(status, error.message) : to_decision(self, check);
    free(check);
    return result;
}

/* See _native.pyi for the arguments. Returns a decision that may be pending, or None. */
PyObject *limiter_begin_request(struct limiter *self, PyObject *arguments)
{
    ratemap_http_request http = {.size = sizeof http, .flags = RATEMAP_NOWAIT};
    ratemap_worker_rule rule = {0};
    PyObject *method, *target, *peer, *headers, *policy = NULL, *key = NULL, *cost = NULL;

    if (!PyArg_ParseTuple(arguments, "OOOO|(OOO)", &method, &target, &peer, &headers, &policy, &key,
                          &cost))
        return NULL;
    if (!read_text(method, &http.method) || !read_text(target, &http.target) ||
        !read_text(peer, &http.peer_text))
        return TYPE_ERROR("the method, target and client must be str or bytes");
    if (!PyDict_Check(headers) && !PyList_Check(headers))
        return TYPE_ERROR("the headers must be in a dict or a list");
    http.next_header = PyDict_Check(headers) ? next_in_environ : next_in_list;
    http.context = headers;
    if (policy && (!parse_policy_name(policy, &rule.policy) || !parse_cost(cost, &rule.cost) ||
                   !(key = parse_key(key, &rule.key))))
        return NULL;

    PyObject *result =
        limiter_enter(self) ? limiter_leave(self, begin(self, &http, policy ? &rule : NULL)) : NULL;
    Py_XDECREF(key);
    return result;
}
