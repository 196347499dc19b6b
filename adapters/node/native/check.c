/* A check by the worker layer, of an HTTP request or of a program's own keys. It never waits. */
#include <math.h>

#include "addon.h"

/* A check that still has to be polled or ended. */
struct held {
    struct limiter_use use;
    ratemap_worker_check *check;
    bool is_http;
};

static double to_seconds(int64_t ns)
{
    return ns == RATEMAP_NEVER ? INFINITY : (double)ns / 1e9;
}

napi_value result_new(napi_env env, const struct limiter *limiter, const napi_value *check_fields,
                      const ratemap_decision *decision)
{
    napi_value values[CHECK_FIELDS + 10], class = NULL, result = NULL, *next = values;

    for (size_t i = 0; i < CHECK_FIELDS; i++)
        *next++ = check_fields && check_fields[i] ? check_fields[i] : undefined(env);
    if (decision) {
        ratemap_header headers[RATEMAP_HEADERS_MAX];
        ratemap_decision aged = *decision;

        ratemap_decision_age(&aged, decision->delay_ns); /* the response comes after the delay */
        *next++ = block_new(env, headers, ratemap_headers(&aged, headers, RATEMAP_HEADERS_MAX));
        *next++ = new_boolean(env, decision->allowed);
        *next++ = new_string(env, ratemap_reason_name(decision->reason));
        *next++ = new_string(env, ratemap_policy_name(decision->policy));
        *next++ = new_number(env, decision->limit);
        *next++ = new_number(env, decision->remaining);
        *next++ = new_number(env, decision->debt);
        *next++ = new_number(env, to_seconds(decision->retry_after_ns));
        *next++ = new_number(env, to_seconds(decision->reset_after_ns));
        *next++ = new_number(env, to_seconds(decision->delay_ns));
    }
    napi_get_reference_value(env, limiter->result_class, &class);
    napi_new_instance(env, class, (size_t)(next - values), values, &result);
    return result;
}

static napi_value refusal_new(napi_env env, const ratemap_worker_check *check,
                              const ratemap_http_request *http)
{
    ratemap_refusal refusal = {.size = sizeof refusal};
    napi_value result = NULL;

    ratemap_worker_refusal(check, http, &refusal);
    napi_create_object(env, &result);
    napi_set_named_property(env, result, "status", new_number(env, check->http_status));
    napi_set_named_property(env, result, "type", new_string(env, refusal.content_type));
    napi_set_named_property(env, result, "body", new_string(env, refusal.body));
    napi_set_named_property(env, result, "cors",
                            block_new(env, refusal.headers, refusal.header_count));
    return result;
}

/* `http` is NULL for a program's own keys, whose errors are thrown. */
static napi_value describe(napi_env env, const struct limiter *limiter, napi_value handle,
                           const ratemap_worker_check *check, const ratemap_http_request *http,
                           const ratemap_error *error)
{
    napi_value fields[CHECK_FIELDS] = {
        [HANDLE] = check->needs_end ? handle : NULL,
        [WAIT_MS] = new_number(env, (double)check->wait_ns / 1e6),
        [IS_PENDING] = new_boolean(env, check->outcome == RATEMAP_OUTCOME_PENDING),
        [NEEDS_RESPONSE] = new_boolean(env, check->needs_response),
        [REFUSAL] = http && check->http_status ? refusal_new(env, check, http) : NULL,
        [ROUTE] = new_string(env, ratemap_route_name(check->route)),
    };
    napi_value result =
        result_new(env, limiter, fields, check->has_decision ? &check->decision : NULL);

    if (!limiter_flush_log(env, limiter))
        return NULL;
    return !http && check->status < 0 ? throw_error(env, check->status, error->message) : result;
}

/* Nothing can end the check any more. A program's permit is left to expire, since it may have
 * dropped the decision on purpose. */
static void finalize(napi_env env, void *data, void *hint)
{
    struct held *held = data;

    (void)hint;
    ratemap_worker_end(held->check, held->is_http ? 0 : RATEMAP_END_KEEP_PERMITS);
    free(held->check);
    limiter_release(env, held->use);
    free(held);
}

static napi_value begin(napi_env env, struct limiter *limiter,
                        const ratemap_worker_request *request, const ratemap_http_request *http)
{
    ratemap_worker_check *check;
    ratemap_error error;
    napi_value handle = NULL;
    int status = ratemap_worker_begin(limiter->worker, request, &check, http ? NULL : &error);

    if (status < 0)
        return throw_error(env, status, http ? NULL : error.message);
    if (!check)
        return limiter_flush_log(env, limiter) ? new_boolean(env, status == RATEMAP_NEEDS_BODY)
                                               : NULL;

    struct held *held = check->needs_end ? malloc(sizeof *held) : NULL;
    if (held) {
        *held = (struct held){limiter_retain(limiter), check, http};
        napi_create_external(env, held, finalize, NULL, &handle);
        return describe(env, limiter, handle, check, http, &error);
    }

    bool lacks_memory = check->needs_end;
    ratemap_worker_end(check, 0);
    napi_value result = lacks_memory ? throw_error(env, RATEMAP_ERR_MEMORY, NULL)
                                     : describe(env, limiter, NULL, check, http, &error);
    free(check);
    return result;
}

static napi_value element(napi_env env, napi_value array, uint32_t index)
{
    napi_value value = NULL;

    napi_get_element(env, array, index, &value);
    return value;
}

/* The array holds a policy, a key and a cost for each rule. */
static bool read_rules(napi_env env, napi_value array, uint64_t flags, struct texts **texts,
                       ratemap_worker_request *request)
{
    uint32_t length = 0;

    napi_get_array_length(env, array, &length);
    request->rule_count = length / 3;
    if (request->rule_count < 1 || request->rule_count > RATEMAP_REQUESTS_MAX) {
        napi_throw_range_error(env, "ERR_OUT_OF_RANGE", "pass 1 to 256 requests");
        return false;
    }
    for (uint32_t i = 0; i < request->rule_count; i++) {
        ratemap_worker_rule *rule = &request->rules[i];

        *rule = (ratemap_worker_rule){.flags = flags};
        if (!read_text(env, element(env, array, 3 * i), "the policy", UTF8, texts, &rule->policy) ||
            !read_text(env, element(env, array, 3 * i + 1), "the key", UTF8, texts, &rule->key) ||
            !read_number(env, element(env, array, 3 * i + 2), "the cost", &rule->cost))
            return false;
    }
    return true;
}

enum {
    LIMITER,
    RULES,
    STATUS,
    FAILS_CLOSED,
    METHOD,
    TARGET,
    OTHER_TARGET,
    PEER,
    HEADERS,
    BODY,
    ARGUMENTS
};

static bool read_http(napi_env env, const napi_value *values, struct texts **texts,
                      ratemap_http_request *http)
{
    ratemap_text *parts[] = {&http->method, &http->target, &http->other_target, &http->peer_text,
                             http->context};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!read_text(env, values[METHOD + i], "a part of the request", LATIN1, texts, parts[i]))
            return false;
    }
    http->next_header = next_in_block;
    http->flags |= RATEMAP_SEES_RESPONSE;
    if (is_true(env, values[BODY]))
        http->flags |= RATEMAP_BODY_ON_DEMAND;
    return is_true(env, values[BODY]) || is_absent(env, values[BODY]) ||
           read_text(env, values[BODY], "the body", LATIN1, texts, &http->body);
}

napi_value check_begin(napi_env env, napi_callback_info info)
{
    ratemap_worker_rule rules[RATEMAP_REQUESTS_MAX];
    ratemap_text block;
    ratemap_http_request http = {sizeof http, .context = &block,
                                 .flags = RATEMAP_NOWAIT | RATEMAP_OWNED};
    ratemap_worker_request request = {sizeof request, .http = &http};
    napi_value values[ARGUMENTS], result = NULL;
    struct texts *texts = NULL;

    read_arguments(env, info, values, ARGUMENTS);

    struct limiter *limiter = limiter_from(env, values[LIMITER]);
    bool is_http = !is_absent(env, values[METHOD]);
    request.rules = is_absent(env, values[RULES]) ? NULL : rules;
    request.flags = !is_http || is_true(env, values[FAILS_CLOSED]) ? RATEMAP_BEGIN_FAIL_CLOSED : 0;
    napi_get_value_int32(env, values[STATUS], &request.denial_status);
    if (limiter && (!is_http || read_http(env, values, &texts, &http)) &&
        (!request.rules ||
         read_rules(env, values[RULES], is_http ? 0 : RATEMAP_RULE_RAW_KEY, &texts, &request)))
        result = begin(env, limiter, &request, is_http ? &http : NULL);
    texts_free(texts);
    return result;
}

/* The arguments are a handle and then, for some functions, a block of headers and a status. */
struct step {
    napi_value values[3];
    struct held *held;
    struct texts *texts;
    ratemap_text block;
};

static bool read_step(napi_env env, napi_callback_info info, struct step *step)
{
    *step = (struct step){.block = {"", 0}};
    read_arguments(env, info, step->values, COUNT_OF(step->values));
    if (napi_get_value_external(env, step->values[0], (void **)&step->held) != napi_ok)
        return throw_type_error(env, "the check", "a handle");
    return is_absent(env, step->values[1]) ||
           read_text(env, step->values[1], "the headers", LATIN1, &step->texts, &step->block);
}

napi_value check_poll(napi_env env, napi_callback_info info)
{
    struct step step;
    ratemap_error error;

    if (!read_step(env, info, &step))
        return NULL;

    const struct held *held = step.held;
    ratemap_http_request http = {sizeof http, .next_header = next_in_block, .context = &step.block};
    ratemap_worker_poll(held->check, held->is_http ? NULL : &error);
    napi_value result = describe(env, held->use.limiter, step.values[0], held->check,
                                 held->is_http ? &http : NULL, &error);
    texts_free(step.texts);
    return result;
}

napi_value check_respond(napi_env env, napi_callback_info info)
{
    struct step step;
    ratemap_http_response response = {sizeof response, .next_header = next_in_block,
                                      .context = &step.block};

    if (!read_step(env, info, &step))
        return NULL;
    napi_get_value_int32(env, step.values[2], &response.status);
    ratemap_worker_respond(step.held->check, &response);
    texts_free(step.texts);
    limiter_flush_log(env, step.held->use.limiter);
    return NULL;
}

napi_value check_renew(napi_env env, napi_callback_info info)
{
    struct step step;

    if (!read_step(env, info, &step))
        return NULL;

    const ratemap_worker_check *check = step.held->check;
    texts_free(step.texts);
    return new_boolean(env, ratemap_renew_all(check->each, check->count) == RATEMAP_OK);
}

napi_value check_end(napi_env env, napi_callback_info info)
{
    struct step step;

    if (!read_step(env, info, &step))
        return NULL;
    ratemap_worker_end(step.held->check, 0);
    texts_free(step.texts);
    limiter_flush_log(env, step.held->use.limiter);
    return NULL;
}
