/* Declarations that the files of the extension ratemap._native share. A function that returns NULL
 * or false has set an exception. */
#pragma once

#include <Python.h>

#include <math.h>
#include <ratemap.h>

/* The base class of ratemap.Limiter.
 *
 * LOCK_LIMITER protects every field. The map is used only between limiter_enter and limiter_leave.
 * Other code may call close() in that time, and then the last call to leave closes the map.
 *
 * When the worker moves to a new region, the old map stays open until the limiter is closed, so a
 * check need not count references. The middleware's own limiter counts them, and closes it. */
struct limiter {
    PyObject ob_base;
    ratemap_worker *worker;
    ratemap_worker_ref *ref; /* NULL only with `closes_early` */
    bool closes_early;       /* only for a limiter that the middleware opened from a file */
    bool is_open;
    bool has_cluster_policy;
    size_t active_calls;
    PyObject *policies; /* name -> the bytes of its address in the map of `ref` */
    PyObject *names;    /* address of a policy or route -> name, which decisions need after close */
};

/* Excludes other threads from a limiter and its decisions until the end of the block. Like the GIL,
 * which does that where there is one, it lets them in while this thread blocks or runs Python. */
#ifdef Py_GIL_DISABLED
#define LOCK_LIMITER(limiter)                                                                      \
    __attribute__((cleanup(PyCriticalSection_End))) PyCriticalSection section;                     \
    PyCriticalSection_Begin(&section, (PyObject *)(limiter))
#else
#define LOCK_LIMITER(limiter) (void)(limiter)
#endif

/* ratemap.Decision. A pending one owns its ticket, and is never returned to the user. */
struct decision {
    PyVarObject ob_base;
    struct limiter *limiter;
    ratemap_worker_ref *ref; /* keeps the map open with `closes_early`; else NULL */
    ratemap_route *route;
    ratemap_worker_check *check; /* see settlement.c; usually NULL */
    pid_t owner;                 /* of `check` */
    double refunded;
    ratemap_decision value;
    ratemap_decision each[]; /* empty for a single request; with a `route`, their routes follow */
};

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define TYPE_ERROR(...)     (PyErr_Format(PyExc_TypeError, __VA_ARGS__), NULL)

/* errors.c. All return NULL. A NULL `message` means the code's standard text. */
PyObject *raise_code(int code, const char *message);
PyObject *raise_status(struct limiter *self, const ratemap_policy *policy, int status);
PyObject *raise_closed(void);
PyObject *raise_body_needed(void);

/* module.c */
extern ratemap_log_queue *log_queue;

/* limiter.c. limiter_save_name records the name of a policy or route in `names`.
 * limiter_update_ref switches to the worker's map. If there is none, it only fills `error`. */
extern PyTypeObject limiter_type;
void limiter_detach(struct limiter *self);
bool limiter_update_ref(struct limiter *self, ratemap_error *error);
bool limiter_save_name(struct limiter *self, void *address, const char *name);
ratemap_policy *limiter_find(struct limiter *self, PyObject *name);
bool parse_policy_name(PyObject *name, ratemap_text *text);
PyObject *list_policies(ratemap *map);

/* checks.c. parse_key returns a new reference to the object that owns the key's bytes. decode_key
 * is its reverse. */
typedef PyObject *key_method(struct limiter *self, PyObject *const *values, Py_ssize_t count,
                             PyObject *keywords);
key_method limiter_check, limiter_peek, limiter_refund, limiter_charge, limiter_reset;
PyObject *limiter_begin(struct limiter *self, PyObject *requests);
PyObject *parse_key(PyObject *key, ratemap_text *bytes);
PyObject *decode_key(const char *bytes, size_t length);
bool parse_cost(PyObject *cost, double *number);

/* headers.c. read_text and the two callbacks set no exception. headers_save returns an object for
 * headers_merge, and takes NULL for no headers. */
bool read_text(PyObject *object, ratemap_text *text);
ratemap_next_header next_in_environ, next_in_list;
bool headers_attach(PyObject *headers, ratemap_http_request *http);
bool headers_append(PyObject *list, const ratemap_header *header, bool for_asgi);
PyObject *headers_save(const ratemap_decision *decision);
PyObject *headers_merge(PyObject *module, PyObject *const *values, Py_ssize_t count);

/* http.c */
PyObject *limiter_count_invalid(struct limiter *self, PyObject *unused);
PyObject *limiter_begin_request(struct limiter *self, PyObject *const *values, Py_ssize_t count);

/* refusal.c */
PyObject *limiter_refusal(struct limiter *self, PyObject *const *values, Py_ssize_t count);

/* settlement.c. Holding takes over the check. */
void settlement_hold(struct decision *decision, ratemap_worker_check *check);
void settlement_end(struct decision *decision);
PyObject *decision_respond(struct decision *self, PyObject *arguments);

/* store.c */
extern PyTypeObject store_type;

/* records.c */
PyObject *limiter_change_record(struct limiter *self, PyObject *arguments, PyObject *keywords);
PyObject *limiter_save(struct limiter *self, PyObject *arguments);
PyObject *parse_duration(PyObject *module, PyObject *object);

/* listings.c */
PyObject *limiter_list(struct limiter *self, PyObject *arguments);
PyObject *limiter_usage(struct limiter *self, PyObject *arguments);

/* explain.c */
PyObject *limiter_explain(struct limiter *self, PyObject *arguments);
PyObject *limiter_address_key(struct limiter *self, PyObject *address);

/* decision.c. decision_for is decision_new for requests that the library has built. */
extern PyTypeObject decision_type;
struct decision *decision_for(struct limiter *limiter, ratemap_route *route,
                              const ratemap_request *requests, size_t count);
void decision_copy_result(struct decision *self, const ratemap_worker_check *check);

static inline double to_seconds(int64_t ns)
{
    return ns == RATEMAP_NEVER ? (double)INFINITY : (double)ns / 1e9;
}

/* The caller fills in `value`, and `each` if `count` is over 1. */
static inline struct decision *decision_new(struct limiter *limiter, size_t count)
{
    struct decision *self =
        PyObject_NewVar(struct decision, &decision_type, count > 1 ? (Py_ssize_t)count : 0);

    if (self) {
        self->limiter = (struct limiter *)Py_NewRef(limiter);
        self->ref = NULL;
        self->route = NULL;
        self->check = NULL;
        self->refunded = 0;
    }
    return self;
}

/* Takes over the reference to `decision`, which may be NULL. */
static inline PyObject *decision_or_error(struct decision *decision)
{
    if (!decision || decision->value.status >= 0)
        return (PyObject *)decision;
    raise_status(decision->limiter, decision->value.policy, decision->value.status);
    Py_DECREF(decision);
    return NULL;
}

static inline bool limiter_enter(struct limiter *self)
{
    if (!self->is_open)
        return raise_closed();
    self->active_calls++;
    return true;
}

/* Returns `result`, for use in a return statement. */
static inline PyObject *limiter_leave(struct limiter *self, PyObject *result)
{
    if (--self->active_calls == 0 && !self->is_open)
        limiter_detach(self);
    return result;
}
