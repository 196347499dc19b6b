/* Ratemap::Worker, the private class on which the limiter, the middleware and the store are built.
 * Threads and forked children share one. */
#include "native.h"

#include <ruby/thread.h>

static void worker_free(void *worker)
{
    ratemap_worker_close(worker);
}

static const rb_data_type_t worker_type = {"Ratemap::Worker", .function.dfree = worker_free};

ratemap_worker *worker_of(VALUE self)
{
    ratemap_worker *worker = rb_check_typeddata(self, &worker_type);

    if (!worker)
        rb_raise(rb_path2class("Ratemap::ClosedError"), "the limiter is closed");
    return worker;
}

/* A store is only validated, so that its region is created by the user that a server changes to. */
static VALUE worker_create(VALUE class, VALUE config, VALUE is_store)
{
    ratemap_worker_options options = {sizeof options, StringValueCStr(config), .queue = log_queue};
    ratemap_options validation = {sizeof validation, options.policy_file,
                                  .flags = RATEMAP_OPEN_VALIDATE_ONLY};
    VALUE self = TypedData_Wrap_Struct(class, &worker_type, NULL);
    ratemap_error error = {0};

    options.flags = RATEMAP_WORKER_SYNC_NOWAIT | RATEMAP_WORKER_RETRY |
                    (RTEST(is_store) ? RATEMAP_WORKER_RECREATE : 0);
    if (!(DATA_PTR(self) = ratemap_worker_create(&options)))
        rb_memerror();
    if (RTEST(is_store)) {
        ratemap_worker_stop(DATA_PTR(self)); /* it needs no syncer */
        ratemap_close(ratemap_open_with(&validation, &error));
    }
    RB_GC_GUARD(config);
    if (error.code < 0)
        raise_error(error.code, error.message);
    return self;
}

/* The syncer starts with the first check, so a master that preloads the application has none. */
static VALUE worker_open(VALUE self, VALUE raises)
{
    ratemap_error error;

    if (ratemap_worker_prepare(worker_of(self), RATEMAP_WORKER_NEEDS_OPEN,
                               RTEST(raises) ? &error : NULL) &&
        RTEST(raises))
        raise_error(error.code, error.message);
    return self;
}

static VALUE worker_close(VALUE self)
{
    ratemap_worker *worker = rb_check_typeddata(self, &worker_type);

    DATA_PTR(self) = NULL;
    if (worker)
        ratemap_worker_stop(worker);
    ratemap_worker_close(worker);
    return Qnil;
}

static ratemap_policy *find(ratemap_worker *worker, VALUE name)
{
    ratemap_policy *policy;
    ratemap_error error;

    if (ratemap_worker_find(worker, NULL, text_of(name, "the policy"), &policy, &error) < 0)
        raise_error(error.code, error.message);
    return policy;
}

static int check_status(ratemap_worker *worker, const ratemap_policy *policy, int status)
{
    ratemap_error error;

    if (status < 0)
        raise_error(ratemap_worker_describe_error(worker, NULL, policy, status, &error),
                    error.message);
    return status;
}

enum verb { PEEK, CHARGE, REFUND, RESET };

struct key_call {
    enum verb verb;
    ratemap_policy *policy;
    char key[RATEMAP_KEY_MAX + 1]; /* a copy, since another thread may change the string */
    size_t key_length;
    double cost;
    ratemap_decision *out;
};

static void *run_call(void *data)
{
    const struct key_call *call = data;

    if (call->verb == RESET)
        call->out->status = ratemap_reset(call->policy, call->key, call->key_length);
    else
        (call->verb == PEEK ? ratemap_peek
         : call->verb == CHARGE
             ? ratemap_charge
             : ratemap_refund)(call->policy, call->key, call->key_length, call->cost, call->out);
    return NULL;
}

/* Only a cluster policy waits, so only it lets other threads run. */
static VALUE worker_call(VALUE self, VALUE verb, VALUE name, VALUE key, VALUE cost)
{
    struct key_call call = {(enum verb)NUM2INT(verb), .cost = cost_of(cost)};
    ratemap_policy_info info = {.size = sizeof info};
    struct decision *decision;
    VALUE result = decision_new(worker_of(self), &decision);
    ratemap_text text = text_of(key, "the key");

    call.key_length = text.length < sizeof call.key ? text.length : sizeof call.key;
    memcpy(call.key, text.start, call.key_length);
    call.policy = find(decision->worker, name);
    call.out = &decision->value;
    if (ratemap_policy_describe(call.policy, &info) == RATEMAP_OK &&
        strcmp(info.scope, "cluster") == 0)
        rb_thread_call_without_gvl(run_call, &call, NULL, NULL);
    else
        run_call(&call);
    check_status(decision->worker, call.policy, decision->value.status);
    return result;
}

static VALUE worker_count(VALUE self, VALUE table, VALUE key, VALUE action, VALUE flags,
                          VALUE amount, VALUE ttl_ns)
{
    ratemap_counter counter = {sizeof counter, (ratemap_counter_action)NUM2INT(action),
                               NUM2UINT(flags), NUM2LL(amount), .ttl_ns = NUM2LL(ttl_ns)};
    ratemap_worker *worker = worker_of(self);
    ratemap_text text = text_of(key, "the key");
    ratemap_policy *policy = find(worker, table);
    int status = ratemap_count(policy, text.start, text.length, &counter);

    return check_status(worker, policy, status) == RATEMAP_OK ? LL2NUM(counter.value) : Qnil;
}

static VALUE worker_clear(VALUE self, VALUE table)
{
    ratemap_worker *worker = worker_of(self);
    ratemap_policy *policy = find(worker, table);

    return INT2NUM(check_status(worker, policy, ratemap_policy_reset(policy)));
}

#define DEFINE_CONSTANT(class, name) rb_define_const(class, #name, INT2FIX(RATEMAP_##name))

static void define_constants(VALUE class)
{
    DEFINE_CONSTANT(class, NEVER);
    DEFINE_CONSTANT(class, BODY_MAX);
    DEFINE_CONSTANT(class, HEADER_ADD);
    DEFINE_CONSTANT(class, HEADER_SKIP);
    DEFINE_CONSTANT(class, COUNTER_GET);
    DEFINE_CONSTANT(class, COUNTER_ADD);
    DEFINE_CONSTANT(class, COUNTER_SET);
    DEFINE_CONSTANT(class, COUNTER_DELETE);
    DEFINE_CONSTANT(class, COUNTER_IF_ABSENT);
}

void define_worker(void)
{
    VALUE class = rb_define_class_under(ratemap_module, "Worker", rb_cObject);

    rb_undef_alloc_func(class);
    define_constants(class);
    rb_define_singleton_method(class, "create", worker_create, 2);
    rb_define_method(class, "open", worker_open, 1);
    rb_define_method(class, "close", worker_close, 0);
    rb_define_method(class, "check", worker_check, 1);
    rb_define_method(class, "check_request", worker_check_request, 6);
    rb_define_method(class, "call", worker_call, 4);
    rb_define_method(class, "count", worker_count, 6);
    rb_define_method(class, "clear", worker_clear, 1);
}
