/* Tells what the routes would make of a request or an address, and charges nothing. */
#include "native.h"

static PyObject *keys_of(const ratemap_match *match)
{
    PyObject *keys = PyTuple_New((Py_ssize_t)match->count);

    for (size_t i = 0; keys && i < match->count; i++) {
        PyObject *key = decode_key(match->requests[i].key, match->requests[i].key_len);
        if (key)
            PyTuple_SET_ITEM(keys, (Py_ssize_t)i, key);
        else
            Py_CLEAR(keys);
    }
    return keys;
}

/* Returns a Decision, or None if no policy applies. */
static PyObject *peek_at_match(struct limiter *self, const ratemap_match *match)
{
    if (match->count == 0)
        Py_RETURN_NONE;

    struct decision *decision = decision_for(self, match->route, match->requests, match->count);
    if (!decision)
        return NULL;

    PyThreadState *thread = PyEval_SaveThread(); /* it may wait for Redis */
    ratemap_route_peek(match, &decision->value, match->count > 1 ? decision->each : NULL);
    PyEval_RestoreThread(thread);
    if (match->count > 1 && decision->value.status >= 0)
        decision->route = ratemap_request_route(&match->requests[ratemap_decision_source(
            &decision->value, decision->each, match->count)]);
    return decision_or_error(decision);
}

static PyObject *explain(struct limiter *self, const ratemap_http_request *request)
{
    ratemap_match match;
    int status = ratemap_route_match(self->ref->map, request, &match);

    if (status < 0)
        return raise_status(self, NULL, status);

    PyObject *decision = peek_at_match(self, &match);
    return decision ? Py_BuildValue("{szsNsN}", "route", ratemap_route_name(match.route),
                                    "decision", decision, "keys", keys_of(&match))
                    : NULL;
}

/* See _native.pyi for the arguments. Returns a dict with Explanation's route, decision and keys. */
PyObject *limiter_explain(struct limiter *self, PyObject *arguments)
{
    ratemap_http_request request = {.size = sizeof request, .next_header = next_in_list};
    PyObject *method, *target, *peer, *headers, *body;

    LOCK_LIMITER(self);
    if (!PyArg_ParseTuple(arguments, "SSSO!O", &method, &target, &peer, &PyList_Type, &headers,
                          &body) ||
        !limiter_enter(self))
        return NULL;
    read_text(method, &request.method);
    read_text(target, &request.target);
    read_text(peer, &request.peer_text);
    read_text(body, &request.body); /* None leaves it unset */
    request.context = headers;
    return limiter_leave(self, explain(self, &request));
}

PyObject *limiter_address_key(struct limiter *self, PyObject *address)
{
    char key[RATEMAP_ADDRESS_KEY_SIZE];
    ratemap_text text;

    LOCK_LIMITER(self);
    if (!PyBytes_Check(address) || !read_text(address, &text))
        return TYPE_ERROR("the address must be bytes");
    if (!limiter_enter(self))
        return NULL;

    int length = ratemap_address_text_key(self->ref->map, text, key);
    return limiter_leave(self, length < 0 ? Py_NewRef(Py_None) : PyUnicode_FromString(key));
}
