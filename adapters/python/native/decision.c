/* The type ratemap.Decision. It embeds the C struct, and builds an attribute only when it is read.
 */
#include "native.h"

#include <structmember.h>

static ratemap_route **part_routes(struct decision *self)
{
    return (ratemap_route **)(self->each + Py_SIZE(self));
}

static bool save_route_name(struct limiter *limiter, ratemap_route *route)
{
    return !route || limiter_save_name(limiter, route, ratemap_route_name(route));
}

struct decision *decision_for(struct limiter *limiter, ratemap_route *route,
                              const ratemap_request *requests, size_t count)
{
    struct decision *decision =
        save_route_name(limiter, route) ? decision_new(limiter, count) : NULL;

    if (!decision)
        return NULL;
    decision->value.status = RATEMAP_OK; /* it has no ticket to cancel */
    decision->route = route;
    for (size_t i = 0; decision && i < count; i++) {
        ratemap_policy *policy = requests[i].policy;
        ratemap_route *own = count > 1 ? ratemap_request_route(&requests[i]) : route;

        if (count > 1)
            part_routes(decision)[i] = own;
        if (!limiter_save_name(limiter, policy, ratemap_policy_name(policy)) ||
            (own != route && !save_route_name(limiter, own)))
            Py_CLEAR(decision);
    }
    return decision;
}

void decision_copy_result(struct decision *self, const ratemap_worker_check *check)
{
    self->route = check->route;
    self->value = check->decision;
    memcpy(self->each, check->each, (size_t)Py_SIZE(self) * sizeof *check->each);
}

static int decision_bool(struct decision *self)
{
    return self->value.allowed;
}

static PyObject *get_reason(struct decision *self, void *Py_UNUSED(unused))
{
    return PyUnicode_FromString(ratemap_reason_name(self->value.reason));
}

/* Returns the name of the policy or route whose pointer is at `offset`. */
static PyObject *get_name(struct decision *self, void *offset)
{
    void *address;

    LOCK_LIMITER(self->limiter);
    memcpy((void *)&address, (char *)self + (uintptr_t)offset, sizeof address);
    PyObject *name = address ? PyLong_FromVoidPtr(address) : Py_NewRef(Py_None);
    if (address && name)
        Py_SETREF(name, PyObject_GetItem(self->limiter->names, name));
    return name;
}

static PyObject *get_seconds(struct decision *self, void *offset)
{
    return PyFloat_FromDouble(to_seconds(*(int64_t *)((char *)self + (uintptr_t)offset)));
}

static PyObject *get_each(struct decision *self, void *Py_UNUSED(unused))
{
    if (Py_SIZE(self) == 0)
        return PyTuple_Pack(1, self);

    PyObject *each = PyTuple_New(Py_SIZE(self));
    for (Py_ssize_t i = 0; each && i < Py_SIZE(self); i++) {
        struct decision *part = decision_new(self->limiter, 1);
        if (part) {
            part->value = self->each[i];
            part->value.ticket = (ratemap_ticket){0};
            part->ref = ratemap_worker_ref_retain(self->ref);
            part->route = self->route ? part_routes(self)[i] : NULL;
            PyTuple_SET_ITEM(each, i, (PyObject *)part);
        } else {
            Py_CLEAR(each);
        }
    }
    return each;
}

static PyObject *decision_repr(struct decision *self)
{
    const ratemap_decision *value = &self->value;
    PyObject *policy = PyObject_GetAttrString((PyObject *)self, "policy");
    char details[160];

    snprintf(details, sizeof details, "reason='%s' remaining=%.12g retry_after=%g",
             ratemap_reason_name(value->reason), value->remaining,
             to_seconds(value->retry_after_ns));
    if (policy)
        Py_SETREF(policy,
                  PyUnicode_FromFormat("<Decision %s policy=%R %s>",
                                       value->allowed ? "allowed" : "denied", policy, details));
    return policy;
}

/* The middleware saves them before it calls the application, because they contain times. */
static PyObject *decision_save_headers(struct decision *self, PyObject *Py_UNUSED(unused))
{
    LOCK_LIMITER(self->limiter);
    return headers_save(self->limiter->is_open ? &self->value : NULL);
}

static PyObject *decision_headers(struct decision *self, PyObject *Py_UNUSED(unused))
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    LOCK_LIMITER(self->limiter);
    if (!self->limiter->is_open)
        return raise_closed();

    size_t count = ratemap_headers(&self->value, headers, RATEMAP_HEADERS_MAX);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        if (!headers_append(list, &headers[i], false))
            Py_CLEAR(list);
    }
    return list;
}

/* ---- Permits and tickets ---- */

static const ratemap_decision *parts(struct decision *self)
{
    return Py_SIZE(self) > 0 ? self->each : &self->value;
}

/* This is 0 after close(), because the policies are then no longer valid. */
static size_t part_count(struct decision *self)
{
    return self->limiter->is_open ? (size_t)Py_MAX(Py_SIZE(self), 1) : 0;
}

static PyObject *get_has_permit(struct decision *self, void *Py_UNUSED(unused))
{
    LOCK_LIMITER(self->limiter);
    return PyBool_FromLong(ratemap_permit_count(parts(self), part_count(self)) > 0);
}

static PyObject *get_needs_response(struct decision *self, void *Py_UNUSED(unused))
{
    LOCK_LIMITER(self->limiter);
    return PyBool_FromLong(self->check && self->check->needs_response);
}

/* Closing the limiter has cancelled all its tickets. */
static void cancel_ticket(struct decision *self)
{
    if (self->value.status != RATEMAP_PENDING)
        return;

    LOCK_LIMITER(self->limiter);
    if (self->limiter->is_open)
        ratemap_cancel(self->value.ticket);
}

static PyObject *decision_release(struct decision *self, PyObject *Py_UNUSED(unused))
{
    cancel_ticket(self);
    LOCK_LIMITER(self->limiter);
    return PyBool_FromLong(ratemap_release_all(parts(self), part_count(self)) == RATEMAP_OK);
}

/* An application may release its permits early, so only this settles the request. */
static PyObject *decision_end(struct decision *self, PyObject *Py_UNUSED(unused))
{
    if (self->check)
        settlement_end(self);
    return decision_release(self, NULL);
}

static PyObject *decision_renew(struct decision *self, PyObject *Py_UNUSED(unused))
{
    LOCK_LIMITER(self->limiter);
    return PyBool_FromLong(ratemap_renew_all(parts(self), part_count(self)) == RATEMAP_OK);
}

static PyObject *get_is_pending(struct decision *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(self->value.status == RATEMAP_PENDING);
}

static PyObject *get_must_wait(struct decision *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(self->value.status == RATEMAP_PENDING || self->value.delay_ns > 0);
}

static PyObject *poll_check(struct decision *self)
{
    ratemap_error error;

    ratemap_worker_poll(self->check, &error);
    if (self->check->status < 0) {
        self->value.status = self->check->status;
        return raise_code(error.code, error.message);
    }
    decision_copy_result(self, self->check);
    Py_RETURN_NONE;
}

/* Updates the decision after a sleep: polls a pending one, or ages an admitted one by its delay. */
static PyObject *decision_resume(struct decision *self, PyObject *Py_UNUSED(unused))
{
    ratemap_decision *value = &self->value;

    LOCK_LIMITER(self->limiter);
    if (value->status != RATEMAP_PENDING)
        ratemap_decision_age(value, value->delay_ns);
    else if (!self->limiter->is_open)
        return raise_closed();
    else if (self->check)
        return poll_check(self);
    else if (ratemap_poll(value->ticket, value, Py_SIZE(self) > 0 ? self->each : NULL) < 0)
        return raise_code(value->status, NULL);
    Py_RETURN_NONE;
}

/* Keeps any permit, because `if limiter.check(...)` discards the decision before the work. */
static void decision_dealloc(struct decision *self)
{
    cancel_ticket(self);
    if (self->check)
        settlement_end(self);
    if (self->ref)
        ratemap_worker_ref_release(self->ref);
    Py_DECREF(self->limiter);
    PyObject_Free(self);
}

/* ---- The type ---- */

#define OFFSET(field)                 offsetof(struct decision, field)
#define FIELD(name, get, field, text) name, (getter)(get), NULL, text, (void *)OFFSET(field)

static PyMemberDef members[] = {
    {"allowed", T_BOOL, OFFSET(value.allowed), READONLY, "The same as bool(decision)."},
    {"limit", T_DOUBLE, OFFSET(value.limit), READONLY, "The key's limit, or math.inf."},
    {"remaining", T_DOUBLE, OFFSET(value.remaining), READONLY, "What the key has left."},
    {"debt", T_DOUBLE, OFFSET(value.debt), READONLY, "What the key has used beyond `limit`."},
    {"refunded", T_DOUBLE, OFFSET(refunded), READONLY, "What refund() gave back; else 0."},
    {"_limiter", T_OBJECT_EX, OFFSET(limiter), READONLY, NULL},
    {0},
};

/* NOLINTBEGIN(performance-no-int-to-ptr) */
static PyGetSetDef attributes[] = {
    {FIELD("policy", get_name, value.policy, "The name of the policy that decided.")},
    {FIELD("route", get_name, route, "The name of the route whose limit decided, or None.")},
    {FIELD("retry_after", get_seconds, value.retry_after_ns,
           "Seconds until a retry would be admitted: 0 if admitted, math.inf if it never can be.")},
    {FIELD("reset_after", get_seconds, value.reset_after_ns, "Seconds until nothing is charged.")},
    {FIELD("delay", get_seconds, value.delay_ns, "Seconds that a leaky bucket delays the work.")},
    {"reason", (getter)get_reason, NULL, "'ok', 'limit', 'too-costly' and so on.", NULL},
    {"each", (getter)get_each, NULL, "One decision for each request.", NULL},
    {"_has_permit", (getter)get_has_permit, NULL, NULL, NULL},
    {"_must_wait", (getter)get_must_wait, NULL, NULL, NULL},
    {"_needs_response", (getter)get_needs_response, NULL, NULL, NULL},
    {"_is_pending", (getter)get_is_pending, NULL, NULL, NULL},
    {0},
};
/* NOLINTEND(performance-no-int-to-ptr) */

static PyMethodDef methods[] = {
    {"headers", AS_METHOD(decision_headers), METH_NOARGS,
     "headers($self, /)\n--\n\nReturns the response headers, as a list of (name, value)."},
    {"release", AS_METHOD(decision_release), METH_NOARGS,
     "release($self, /)\n--\n\nReleases its permits. Returns whether all were still held."},
    {"renew", AS_METHOD(decision_renew), METH_NOARGS,
     "renew($self, /)\n--\n\nExtends its permits by `hold`. Returns whether all were still held."},
    {"_save_headers", AS_METHOD(decision_save_headers), METH_NOARGS, NULL},
    {"_respond", AS_METHOD(decision_respond), METH_VARARGS, NULL},
    {"_end", AS_METHOD(decision_end), METH_NOARGS, NULL},
    {"_resume", AS_METHOD(decision_resume), METH_NOARGS, NULL},
    {0},
};

PyTypeObject decision_type = {.tp_name = "ratemap.Decision",
                              .tp_doc = "The result of a check. True if the request was admitted.",
                              .tp_basicsize = sizeof(struct decision),
                              .tp_itemsize = sizeof(ratemap_decision) + sizeof(ratemap_route *),
                              .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                              .tp_dealloc = (destructor)decision_dealloc,
                              .tp_repr = (reprfunc)decision_repr,
                              .tp_as_number = &(PyNumberMethods){.nb_bool = (inquiry)decision_bool},
                              .tp_methods = methods,
                              .tp_members = members,
                              .tp_getset = attributes,
                              .ob_base = PyVarObject_HEAD_INIT(NULL, 0)};
