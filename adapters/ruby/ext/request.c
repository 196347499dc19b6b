/* Begins a check by the worker layer, of a Rack request or of a program's own keys. It never waits.
 */
#include "native.h"

static void read_rules(VALUE list, uint64_t flags, ratemap_worker_request *request)
{
    Check_Type(list, T_ARRAY);
    request->rule_count = (size_t)RARRAY_LEN(list);
    if (request->rule_count < 1 || request->rule_count > RATEMAP_REQUESTS_MAX)
        rb_raise(rb_eArgError, "pass 1 to %d requests", RATEMAP_REQUESTS_MAX);
    for (long i = 0; i < RARRAY_LEN(list); i++) {
        VALUE rule = rb_ary_entry(list, i);

        if (!RB_TYPE_P(rule, T_ARRAY) || RARRAY_LEN(rule) < 2 || RARRAY_LEN(rule) > 3)
            rb_raise(rb_eTypeError, "a request must be [policy, key] or [policy, key, cost]");
        request->rules[i] = (ratemap_worker_rule){
            text_of(rb_ary_entry(rule, 0), "the policy"), text_of(rb_ary_entry(rule, 1), "the key"),
            RARRAY_LEN(rule) == 3 ? cost_of(rb_ary_entry(rule, 2)) : 1, .flags = flags};
    }
}

/* The decision is allocated before any string is read, because garbage collection may move those.
 */
static VALUE begin(VALUE result, struct decision *decision, const ratemap_worker_request *request)
{
    ratemap_error error;
    int status = ratemap_worker_begin(decision->worker, request, &decision->check,
                                      decision->is_http ? NULL : &error);

    if (status < 0)
        raise_error(status, decision->is_http ? NULL : error.message);
    if (!decision->check)
        return status == RATEMAP_NEEDS_BODY ? ID2SYM(rb_intern("needs_body")) : Qnil;
    decision_update(decision, &error);
    return result;
}

VALUE worker_check(VALUE self, VALUE rules)
{
    ratemap_worker_rule list[RATEMAP_REQUESTS_MAX];
    ratemap_http_request http = {sizeof http, .flags = RATEMAP_NOWAIT | RATEMAP_OWNED};
    ratemap_worker_request request = {sizeof request, &http, list,
                                      .flags = RATEMAP_BEGIN_FAIL_CLOSED};
    struct decision *decision;
    VALUE result = decision_new(worker_of(self), &decision);

    read_rules(rules, RATEMAP_RULE_RAW_KEY, &request);
    return begin(result, decision, &request);
}

VALUE worker_check_request(VALUE self, VALUE rules, VALUE env, VALUE parts, VALUE body,
                           VALUE status, VALUE fails_closed)
{
    ratemap_worker_rule list[RATEMAP_REQUESTS_MAX];
    ratemap_http_request http = {sizeof http, .next_header = next_in_env, .context = &env,
                                 .flags = RATEMAP_NOWAIT | RATEMAP_OWNED | RATEMAP_JOINED_HEADERS |
                                          RATEMAP_BODY_ON_DEMAND | RATEMAP_SEES_RESPONSE};
    ratemap_text *texts[] = {&http.method, &http.target, &http.mount, &http.host, &http.peer_text};
    ratemap_worker_request request = {sizeof request, &http, NIL_P(rules) ? NULL : list,
                                      .flags = RTEST(fails_closed) ? RATEMAP_BEGIN_FAIL_CLOSED : 0,
                                      .denial_status = NUM2INT(status)};
    struct decision *decision;
    VALUE result = decision_new(worker_of(self), &decision);

    Check_Type(env, T_HASH);
    Check_Type(parts, T_ARRAY);
    decision->is_http = true;
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
        *texts[i] = text_of(rb_ary_entry(parts, (long)i), "a part of the request");
    if (!NIL_P(body))
        http.body = text_of(body, "the body");
    if (request.rules)
        read_rules(rules, 0, &request);
    return begin(result, decision, &request);
}
