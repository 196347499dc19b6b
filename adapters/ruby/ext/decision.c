/* Ratemap::Decision: a verdict, and the later steps of the check that made it. */
#include "native.h"

#include <math.h>

static VALUE decision_class;

static void decision_free(void *data)
{
    struct decision *self = data;

    free(self->check);
    ratemap_worker_close(self->worker);
    ruby_xfree(self);
}

static const rb_data_type_t decision_type = {"Ratemap::Decision", .function.dfree = decision_free};

static struct decision *decision_of(VALUE self)
{
    return rb_check_typeddata(self, &decision_type);
}

VALUE decision_new(ratemap_worker *worker, struct decision **decision)
{
    VALUE self = rb_data_typed_object_zalloc(decision_class, sizeof **decision, &decision_type);

    *decision = decision_of(self);
    (*decision)->worker = ratemap_worker_retain(worker);
    return self;
}

void decision_update(struct decision *decision, const ratemap_error *error)
{
    if (decision->check->status < 0 && !decision->is_http)
        raise_error(decision->check->status, error->message);
    if (decision->check->has_decision)
        decision->value = decision->check->decision;
}

static VALUE seconds(int64_t ns)
{
    return DBL2NUM(ns == RATEMAP_NEVER ? INFINITY : (double)ns / 1e9);
}

static VALUE boolean(bool value)
{
    return value ? Qtrue : Qfalse;
}

static VALUE string_or_nil(const char *text)
{
    return text ? rb_utf8_str_new_cstr(text) : Qnil;
}

static VALUE reason_symbol(ratemap_reason reason)
{
    VALUE name = rb_usascii_str_new_cstr(ratemap_reason_name(reason));
    char *hyphen = strchr(RSTRING_PTR(name), '-');

    if (hyphen)
        *hyphen = '_';
    return rb_str_intern(name);
}

#define FOR_EACH_FIELD(FIELD)                                                                      \
    FIELD(allowed, "allowed?", boolean(self->value.allowed))                                       \
    FIELD(reason, "reason", reason_symbol(self->value.reason))                                     \
    FIELD(policy, "policy", string_or_nil(ratemap_policy_name(self->value.policy)))                \
    FIELD(route, "route",                                                                          \
          string_or_nil(ratemap_route_name(self->check ? self->check->route : NULL)))              \
    FIELD(limit, "limit", DBL2NUM(self->value.limit))                                              \
    FIELD(remaining, "remaining", DBL2NUM(self->value.remaining))                                  \
    FIELD(debt, "debt", DBL2NUM(self->value.debt))                                                 \
    FIELD(retry_after, "retry_after", seconds(self->value.retry_after_ns))                         \
    FIELD(reset_after, "reset_after", seconds(self->value.reset_after_ns))                         \
    FIELD(delay, "delay", seconds(self->value.delay_ns))                                           \
    FIELD(pending, "_pending?",                                                                    \
          boolean(self->check && self->check->outcome == RATEMAP_OUTCOME_PENDING))                 \
    FIELD(wait, "_wait", seconds(self->check ? self->check->wait_ns : 0))                          \
    FIELD(needs_end, "_needs_end?", boolean(self->check && self->check->needs_end))

#define DEFINE_GETTER(name, method, expression)                                                    \
    static VALUE get_##name(VALUE object)                                                          \
    {                                                                                              \
        const struct decision *self = decision_of(object);                                         \
        return expression;                                                                         \
    }
FOR_EACH_FIELD(DEFINE_GETTER)

/* The response comes after the delay. */
static size_t read_headers(VALUE self, ratemap_header headers[RATEMAP_HEADERS_MAX])
{
    ratemap_decision aged = decision_of(self)->value;

    ratemap_decision_age(&aged, aged.delay_ns);
    return ratemap_headers(&aged, headers, RATEMAP_HEADERS_MAX);
}

static VALUE decision_headers(VALUE self)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    return headers_new(headers, read_headers(self, headers));
}

static VALUE decision_merge(VALUE self, VALUE theirs)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    size_t count = read_headers(self, headers);
    VALUE result = rb_ary_new();

    Check_Type(theirs, T_ARRAY);
    ratemap_merge_headers(headers, count, next_in_array, &theirs, actions);
    for (size_t i = 0; i < count; i++)
        rb_ary_push(result, INT2FIX(actions[i]));
    return result;
}

static VALUE decision_release(VALUE self)
{
    ratemap_worker_end(decision_of(self)->check, 0);
    return Qnil;
}

static VALUE decision_renew(VALUE self)
{
    const ratemap_worker_check *check = decision_of(self)->check;

    return boolean(check && check->has_decision &&
                   ratemap_renew_all(check->each, check->count) == RATEMAP_OK);
}

static VALUE decision_poll(VALUE object)
{
    struct decision *self = decision_of(object);
    ratemap_error error;

    if (RTEST(get_pending(object))) {
        ratemap_worker_poll(self->check, self->is_http ? NULL : &error);
        decision_update(self, &error);
    }
    return Qnil;
}

static VALUE decision_respond(VALUE self, VALUE status, VALUE headers)
{
    ratemap_http_response response = {sizeof response, NUM2INT(status),
                                      .next_header = next_in_array, .context = &headers};

    Check_Type(headers, T_ARRAY);
    ratemap_worker_respond(decision_of(self)->check, &response);
    return Qnil;
}

static VALUE decision_refusal(VALUE self, VALUE env)
{
    const ratemap_worker_check *check = decision_of(self)->check;
    ratemap_http_request http = {sizeof http, .next_header = next_in_env, .context = &env};
    ratemap_refusal refusal = {.size = sizeof refusal};

    Check_Type(env, T_HASH);
    if (!check || check->http_status == 0)
        return Qnil;
    ratemap_worker_refusal(check, &http, &refusal);
    return rb_ary_new_from_args(4, INT2FIX(check->http_status), string_or_nil(refusal.content_type),
                                string_or_nil(refusal.body),
                                headers_new(refusal.headers, refusal.header_count));
}

void define_decision(void)
{
    decision_class = rb_define_class_under(ratemap_module, "Decision", rb_cObject);
    rb_undef_alloc_func(decision_class);
#define DEFINE_METHOD(name, method, expression)                                                    \
    rb_define_method(decision_class, method, get_##name, 0);
    FOR_EACH_FIELD(DEFINE_METHOD)
    rb_define_method(decision_class, "headers", decision_headers, 0);
    rb_define_method(decision_class, "release", decision_release, 0);
    rb_define_method(decision_class, "renew", decision_renew, 0);
    rb_define_method(decision_class, "_merge", decision_merge, 1);
    rb_define_method(decision_class, "_poll", decision_poll, 0);
    rb_define_method(decision_class, "_respond", decision_respond, 2);
    rb_define_method(decision_class, "_refusal", decision_refusal, 1);
}
