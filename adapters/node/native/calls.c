/* peek, charge, refund, reset and clear. With a cluster policy they wait for Redis, so they then
 * run in libuv's thread pool and return a promise. */
#include "addon.h"

enum verb { PEEK, CHARGE, REFUND, RESET, CLEAR };

struct key_call {
    struct limiter_use use;
    enum verb verb;
    ratemap_policy *policy;
    char key[RATEMAP_KEY_MAX + 1];
    size_t key_length;
    double cost;
    ratemap_decision decision;
    napi_deferred promise;
    napi_async_work work;
};

static void execute(napi_env env, void *data)
{
    static int (*const with_cost[])(ratemap_policy *, const void *, size_t, double,
                                    ratemap_decision *) = {
        [PEEK] = ratemap_peek, [CHARGE] = ratemap_charge, [REFUND] = ratemap_refund};
    struct key_call *call = data;

    (void)env;
    if (call->verb == CLEAR)
        call->decision.status = ratemap_policy_reset(call->policy);
    else if (call->verb == RESET)
        call->decision.status = ratemap_reset(call->policy, call->key, call->key_length);
    else
        with_cost[call->verb](call->policy, call->key, call->key_length, call->cost,
                              &call->decision);
}

/* Frees the call. Sets `value` to its result, or else to its error and returns false. */
static bool finish(napi_env env, struct key_call *call, napi_value *value)
{
    int status = call->decision.status;
    ratemap_error error;

    if (ratemap_worker_describe_error(call->use.worker, NULL, call->policy, status, &error) < 0)
        *value = new_error(env, status, error.message);
    else
        *value = call->verb >= RESET ? undefined(env)
                                     : result_new(env, call->use.limiter, NULL, &call->decision);
    limiter_release(env, call->use);
    free(call);
    return status >= 0;
}

static void complete(napi_env env, napi_status status, void *data)
{
    struct key_call *call = data;
    napi_deferred promise = call->promise;
    napi_value value;

    (void)status;
    napi_delete_async_work(env, call->work);

    bool is_done = finish(env, call, &value);
    (is_done ? napi_resolve_deferred : napi_reject_deferred)(env, promise, value);
}

static napi_value run(napi_env env, struct key_call *call)
{
    ratemap_policy_info info = {.size = sizeof info};
    napi_value value = NULL;

    if (ratemap_policy_describe(call->policy, &info) == RATEMAP_OK &&
        strcmp(info.scope, "cluster") == 0) {
        napi_create_promise(env, &call->promise, &value);
        napi_create_async_work(env, NULL, new_string(env, "ratemap"), execute, complete, call,
                               &call->work);
        napi_queue_async_work(env, call->work);
        return value;
    }
    execute(env, call);
    if (finish(env, call, &value))
        return value;
    napi_throw(env, value);
    return NULL;
}

static napi_value start(napi_env env, struct limiter *limiter, enum verb verb, ratemap_text name,
                        ratemap_text key, double cost)
{
    ratemap_policy *policy;
    ratemap_error error;

    if (ratemap_worker_find(limiter->worker, NULL, name, &policy, &error) < 0)
        return throw_error(env, error.code, error.message);

    struct key_call *call = malloc(sizeof *call);
    if (!call)
        return throw_error(env, RATEMAP_ERR_MEMORY, NULL);
    *call = (struct key_call){limiter_retain(limiter), verb, policy, .cost = cost};
    call->key_length = key.length < sizeof call->key ? key.length : sizeof call->key;
    memcpy(call->key, key.start, call->key_length);
    return run(env, call);
}

napi_value call_on_key(napi_env env, napi_callback_info info)
{
    enum { LIMITER, VERB, POLICY, KEY, COST, ARGUMENTS };
    napi_value values[ARGUMENTS], result = NULL;
    struct texts *texts = NULL;
    ratemap_text name, key;
    uint32_t verb = PEEK;
    double cost;

    read_arguments(env, info, values, ARGUMENTS);
    napi_get_value_uint32(env, values[VERB], &verb);

    struct limiter *limiter = limiter_from(env, values[LIMITER]);
    if (limiter && verb <= CLEAR &&
        read_text(env, values[POLICY], "the policy", UTF8, &texts, &name) &&
        read_text(env, values[KEY], "the key", UTF8, &texts, &key) &&
        read_number(env, values[COST], "the cost", &cost))
        result = start(env, limiter, (enum verb)verb, name, key, cost);
    texts_free(texts);
    return result && limiter_flush_log(env, limiter) ? result : NULL;
}
