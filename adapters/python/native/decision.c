#include "decision.h"

#include <math.h>

#include "../../../tools/common/decision.h"

/* ---- Attributes ---- */

static int decision_bool(struct decision *decision)
{
    return decision->outcome.allowed;
}

static PyObject *get_allowed(struct decision *decision, void *Py_UNUSED(nothing))
{
    return PyBool_FromLong(decision->outcome.allowed);
}

static PyObject *get_reason(struct decision *decision, void *Py_UNUSED(nothing))
{
    return PyUnicode_FromString(ratemap_reason_name(decision->outcome.reason));
}

static PyObject *get_policy(struct decision *decision, void *Py_UNUSED(nothing))
{
    PyObject *handle = PyLong_FromVoidPtr(decision->outcome.policy);
    PyObject *name = handle ? PyObject_GetItem(decision->core->names, handle) : NULL;

    Py_XDECREF(handle);
    return name;
}

static PyObject *get_route(struct decision *decision, void *Py_UNUSED(nothing))
{
    return Py_NewRef(decision->route ? decision->route : Py_None);
}

static PyObject *get_amount(struct decision *decision, void *offset)
{
    return PyFloat_FromDouble(*(double *)((char *)&decision->outcome + (uintptr_t)offset));
}

static double seconds_of(int64_t ns)
{
    return ns == RATEMAP_NEVER ? (double)INFINITY : (double)ns / NS_PER_SECOND;
}

static PyObject *get_seconds(struct decision *decision, void *offset)
{
    int64_t ns = *(int64_t *)((char *)&decision->outcome + (uintptr_t)offset);

    return PyFloat_FromDouble(seconds_of(ns));
}

static PyObject *get_each(struct decision *decision, void *Py_UNUSED(nothing))
{
    if (Py_SIZE(decision) == 0)
        return PyTuple_Pack(1, decision);

    PyObject *each = PyTuple_New(Py_SIZE(decision));
    for (Py_ssize_t i = 0; each && i < Py_SIZE(decision); i++) {
        struct decision *part = decision_new(decision->core, 1);
        if (part) {
            part->outcome = decision->each[i];
            part->outcome.ticket = (ratemap_ticket){0};
            part->route = Py_XNewRef(decision->route);
            PyTuple_SET_ITEM(each, i, (PyObject *)part);
        } else {
            Py_CLEAR(each);
        }
    }
    return each;
}

static PyObject *decision_repr(struct decision *decision)
{
    const ratemap_decision *outcome = &decision->outcome;
    PyObject *policy = get_policy(decision, NULL);
    char figures[128];

    if (!policy)
        return NULL;
    snprintf(figures, sizeof figures, "remaining=%.12g retry_after=%g", outcome->remaining,
             seconds_of(outcome->retry_after_ns));
    Py_SETREF(policy, PyUnicode_FromFormat("<Decision %s policy=%R reason='%s' %s>",
                                           outcome->allowed ? "allowed" : "denied", policy,
                                           ratemap_reason_name(outcome->reason), figures));
    return policy;
}

/* ---- Headers ---- */

static PyObject *list_headers(struct decision *decision, PyObject *(*make_text)(const char *),
                              bool in_lower_case)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    if (!core_enter(decision->core))
        return NULL;

    size_t count = ratemap_headers(&decision->outcome, headers, RATEMAP_HEADERS_MAX);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *name = make_text(headers[i].name);
        PyObject *value = name ? make_text(headers[i].value) : NULL;
        PyObject *pair = value ? PyTuple_Pack(2, name, value) : NULL;

        for (char *at = pair && in_lower_case ? PyBytes_AS_STRING(name) : NULL; at && *at; at++)
            *at = (char)Py_TOLOWER(*at);
        Py_XDECREF(name);
        Py_XDECREF(value);
        if (pair)
            PyList_SET_ITEM(list, (Py_ssize_t)i, pair);
        else
            Py_CLEAR(list);
    }
    core_leave(decision->core);
    return list;
}

static PyObject *decision_headers(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    return list_headers(decision, PyUnicode_FromString, false);
}

static PyObject *decision_asgi_headers(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    return list_headers(decision, PyBytes_FromString, true);
}

static PyObject *decision_end_delay(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    ratemap_decision *outcome = &decision->outcome;

    decision_age(outcome, outcome->delay_ns);
    Py_RETURN_NONE;
}

/* ---- Permits ---- */

struct tally {
    size_t permits, held;
};

/* `action` may be NULL, to count them. A closed limiter holds none. */
static struct tally visit_permits(struct decision *decision,
                                  int (*action)(ratemap_policy *, ratemap_permit))
{
    const ratemap_decision *parts = Py_SIZE(decision) > 0 ? decision->each : &decision->outcome;
    struct tally tally = {0};

    for (Py_ssize_t i = 0; decision->core->is_open && i < Py_MAX(Py_SIZE(decision), 1); i++) {
        if (decision_owns_permit(parts, (size_t)i)) {
            tally.permits++;
            tally.held += action && action(parts[i].policy, parts[i].permit) == RATEMAP_OK;
        }
    }
    return tally;
}

static PyObject *get_has_permit(struct decision *decision, void *Py_UNUSED(nothing))
{
    return PyBool_FromLong(visit_permits(decision, NULL).permits > 0);
}

static PyObject *were_all_held(struct tally tally)
{
    return PyBool_FromLong(tally.held > 0 && tally.held == tally.permits);
}

static PyObject *decision_release(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    return were_all_held(visit_permits(decision, ratemap_release));
}

static PyObject *decision_renew(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    return were_all_held(visit_permits(decision, ratemap_renew));
}

/* ---- Tickets ---- */

static PyObject *get_is_pending(struct decision *decision, void *Py_UNUSED(nothing))
{
    return PyBool_FromLong(decision->outcome.status == RATEMAP_PENDING);
}

static PyObject *decision_poll(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    ratemap_decision *outcome = &decision->outcome;

    if (!core_enter(decision->core))
        return NULL;

    int status = ratemap_poll(outcome->ticket, outcome, decision_each(decision));
    PyObject *result = status < 0 ? raise_status(status, outcome->policy) : Py_NewRef(Py_None);
    core_leave(decision->core);
    return result;
}

/* Closing has cancelled the map's tickets, or is about to. */
static void cancel_ticket(struct decision *decision)
{
    if (decision->outcome.status == RATEMAP_PENDING && decision->core->is_open)
        ratemap_cancel(decision->outcome.ticket);
}

static PyObject *decision_abandon(struct decision *decision, PyObject *Py_UNUSED(nothing))
{
    cancel_ticket(decision);
    visit_permits(decision, ratemap_release);
    Py_RETURN_NONE;
}

/* A permit stays: `if limiter.check(...)` drops its decision before the work begins. */
static void decision_dealloc(struct decision *decision)
{
    cancel_ticket(decision);
    Py_XDECREF(decision->route);
    Py_DECREF(decision->core);
    PyObject_Free(decision);
}

/* ---- The type ---- */

#define FIELD(name) ((void *)offsetof(ratemap_decision, name))

/* NOLINTBEGIN(performance-no-int-to-ptr) */
static PyGetSetDef attributes[] = {
    {"allowed", (getter)get_allowed, NULL, "The same as the decision's truth.", NULL},
    {"reason", (getter)get_reason, NULL, "Why: 'ok', 'limit', 'too-costly' and so on.", NULL},
    {"policy", (getter)get_policy, NULL, "The name of the policy that decided.", NULL},
    {"route", (getter)get_route, NULL, "The name of the route that matched, or None.", NULL},
    {"limit", (getter)get_amount, NULL, "The most that `remaining` can be.", FIELD(limit)},
    {"remaining", (getter)get_amount, NULL, "What the key has left.", FIELD(remaining)},
    {"debt", (getter)get_amount, NULL, "What the key has used beyond `limit`.", FIELD(debt)},
    {"retry_after", (getter)get_seconds, NULL,
     "Seconds until the request would be admitted: 0 if it was, math.inf if it never can be.",
     FIELD(retry_after_ns)},
    {"reset_after", (getter)get_seconds, NULL, "Seconds until nothing is charged.",
     FIELD(reset_after_ns)},
    {"delay", (getter)get_seconds, NULL, "A leaky bucket's seconds to wait before the work.",
     FIELD(delay_ns)},
    {"each", (getter)get_each, NULL, "A decision for each of the requests.", NULL},
    {"_has_permit", (getter)get_has_permit, NULL, NULL, NULL},
    {"_is_pending", (getter)get_is_pending, NULL, NULL, NULL},
    {0},
};
/* NOLINTEND(performance-no-int-to-ptr) */

static PyMethodDef methods[] = {
    {"headers", AS_METHOD(decision_headers), METH_NOARGS,
     "headers($self, /)\n--\n\nThe response's headers, as a list of (name, value)."},
    {"release", AS_METHOD(decision_release), METH_NOARGS,
     "release($self, /)\n--\n\nFrees its permits. Returns whether all were still held."},
    {"renew", AS_METHOD(decision_renew), METH_NOARGS,
     "renew($self, /)\n--\n\nMakes its permits last another `hold`. Returns whether all will."},
    {"_asgi_headers", AS_METHOD(decision_asgi_headers), METH_NOARGS, NULL},
    {"_end_delay", AS_METHOD(decision_end_delay), METH_NOARGS, NULL},
    {"_poll", AS_METHOD(decision_poll), METH_NOARGS, NULL},
    {"_abandon", AS_METHOD(decision_abandon), METH_NOARGS, NULL},
    {0},
};

static PyNumberMethods as_number = {.nb_bool = (inquiry)decision_bool};

PyTypeObject decision_type = {.tp_name = "ratemap.Decision",
                              .tp_doc = "A limiter's answer: true if the request was admitted.",
                              .tp_basicsize = sizeof(struct decision),
                              .tp_itemsize = sizeof(ratemap_decision),
                              .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                              .tp_dealloc = (destructor)decision_dealloc,
                              .tp_repr = (reprfunc)decision_repr,
                              .tp_as_number = &as_number,
                              .tp_methods = methods,
                              .tp_getset = attributes,
                              .ob_base = PyVarObject_HEAD_INIT(NULL, 0)};
