/* The calls on one key that the worker layer has no request for. */
#include <string.h>

#include "native.h"

enum verb { CHECK, PEEK, CHARGE, REFUND, RESET };

struct key_call {
    ratemap_worker *worker;
    enum verb verb;
    ratemap_text name, key;
    double cost;
};

static int run(const struct key_call *call, ratemap_policy *policy, ratemap_decision *out,
               ratemap_error *error)
{
    int (*const calls[])(ratemap_policy *, const void *, size_t, double, ratemap_decision *) = {
        ratemap_check, ratemap_peek, ratemap_charge, ratemap_refund};
    int status = call->verb == RESET ? ratemap_reset(policy, call->key.start, call->key.length)
                                     : calls[call->verb](policy, call->key.start, call->key.length,
                                                         call->cost, out);

    return status < 0 ? ratemap_worker_describe_error(call->worker, NULL, policy, status, error)
                      : status;
}

static bool is_cluster_policy(const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    return ratemap_policy_describe(policy, &info) == RATEMAP_OK &&
           strcmp(info.scope, "cluster") == 0;
}

int native_call(lua_State *lua)
{
    static const char *const verbs[] = {"peek", "charge", "refund", "reset", NULL};
    struct key_call call = {to_worker(lua, 1),
                            (enum verb)(PEEK + luaL_checkoption(lua, 2, NULL, verbs)),
                            to_text(lua, 3), to_text(lua, 4), luaL_optnumber(lua, 5, 1)};
    bool may_block = lua_toboolean(lua, 6);
    struct decision *decision = decision_push(lua);
    ratemap_policy *policy;
    ratemap_error error;

    if (ratemap_worker_find(call.worker, NULL, call.name, &policy, &error) < 0)
        return return_failure(lua, error.message);
    if (!may_block && is_cluster_policy(policy))
        return return_failure(lua,
                              "only a check can wait for Redis without blocking the event loop; "
                              "use the admin listener of ratemap serve");
    return run(&call, policy, &decision->value, &error) < 0 ? return_failure(lua, error.message)
                                                            : 1;
}

/* Writes the delay in seconds and the remaining amount to `results`, so that the FFI can call it
 * without a Lua object. It never waits, because a dynamic policy is for one host. */
static int limit(const struct key_call *call, double results[2], ratemap_error *error)
{
    ratemap_decision decision;
    ratemap_policy *policy;
    int status = ratemap_worker_find(call->worker, NULL, call->name, &policy, error);

    if (status == RATEMAP_OK)
        status = run(call, policy, &decision, error);
    if (status == RATEMAP_OK) {
        results[0] = (double)decision.delay_ns / 1e9;
        results[1] = decision.remaining;
    }
    return status;
}

int native_limit(lua_State *lua)
{
    struct key_call call = {to_worker(lua, 1), lua_toboolean(lua, 4) ? CHECK : PEEK,
                            to_text(lua, 2), to_text(lua, 3), 1};
    ratemap_error error;
    double results[2];
    int status = limit(&call, results, &error);

    if (status != RATEMAP_OK)
        return return_failure(lua, status < 0 ? error.message : "rejected");
    lua_pushnumber(lua, results[0]);
    lua_pushnumber(lua, results[1]);
    return 2;
}

static int limit_by_ffi(ratemap_worker *worker, const char *name, size_t name_length,
                        const char *key, size_t key_length, double results[2])
{
    struct key_call call = {worker, CHECK, {name, name_length}, {key, key_length}, 1};
    ratemap_error unwanted;

    return limit(&call, results, &unwanted);
}

const ffi_limit native_ffi_limit = limit_by_ffi;
