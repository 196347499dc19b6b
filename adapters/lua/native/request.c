/* Begins a check by the worker layer: of an HTTP request, or of a program's own keys. It never
 * waits. */
#include <stdlib.h>
#include <string.h>

#include "native.h"

#define RULE_TYPE "ratemap.rule"

struct rule {
    ratemap_worker_rule rule;
    char policy[];
};

struct context {
    struct decision *decision;
    ratemap_text key;
};

static void *allocate(void *context, size_t size)
{
    return decision_allocate(((struct context *)context)->decision, size);
}

static bool evaluate(void *context, const ratemap_worker_rule *rule, unsigned part,
                     ratemap_text *value)
{
    (void)rule, (void)part;
    *value = ((struct context *)context)->key;
    return true;
}

int native_rule(lua_State *lua)
{
    ratemap_text policy = to_text(lua, 1);
    uint64_t flags = lua_toboolean(lua, 2) ? RATEMAP_RULE_KEY : 0;
    struct rule *self = lua_newuserdata(lua, sizeof *self + policy.length);

    memcpy(self->policy, policy.start, policy.length);
    self->rule = (ratemap_worker_rule){{self->policy, policy.length}, .cost = 1, .flags = flags};
    luaL_newmetatable(lua, RULE_TYPE);
    lua_setmetatable(lua, -2);
    return 1;
}

static ratemap_worker_rule *to_rule(lua_State *lua, int index)
{
    return &((struct rule *)luaL_checkudata(lua, index, RULE_TYPE))->rule;
}

/* A cost may be a client's text. The library refuses a negative one. */
static double to_cost(lua_State *lua, int index)
{
    double cost = 1;

    if (lua_type(lua, index) == LUA_TNUMBER)
        return lua_tonumber(lua, index);

    ratemap_text text = to_optional_text(lua, index);
    return text.length == 0 || ratemap_parse_cost(text, &cost) ? cost : -1;
}

/* The decision is on top of the stack. */
static int begin(lua_State *lua, ratemap_worker *worker, ratemap_worker_request *request)
{
    struct decision *decision = ((struct context *)request->context)->decision;
    ratemap_error error;

    request->allocate = allocate;

    int status =
        ratemap_worker_begin(worker, request, &decision->check, decision->is_http ? NULL : &error);
    if (decision->check && (decision->is_http || decision->check->status >= 0))
        return decision_return(lua, decision);

    free(decision->heap);
    if (!decision->is_http)
        return return_failure(lua, error.message);
    if (status < 0) {
        ratemap_worker_count_failure(worker, status, request->flags);
        return luaL_error(lua, "cannot check the request: %s", ratemap_strerror(status));
    }
    if (status != RATEMAP_NEEDS_BODY)
        return 0;
    lua_pushboolean(lua, false);
    return 1;
}

/* The strings stay on the stack, because a number that is converted has no other reference. */
static ratemap_worker_rule read_rule(lua_State *lua, int list, int position)
{
    luaL_checkstack(lua, 4, NULL);
    lua_rawgeti(lua, list, position);

    int item = lua_gettop(lua);
    for (int i = 1; lua_istable(lua, item) && i <= 3; i++)
        lua_rawgeti(lua, item, i);
    if (!lua_istable(lua, item) || !lua_isstring(lua, item + 1) || !lua_isstring(lua, item + 2) ||
        !(lua_isnil(lua, item + 3) || lua_type(lua, item + 3) == LUA_TNUMBER))
        luaL_error(lua, "a check needs a policy and a key as strings, and any cost as a number");
    return (ratemap_worker_rule){to_text(lua, item + 1), to_text(lua, item + 2),
                                 to_cost(lua, item + 3), .flags = RATEMAP_RULE_RAW_KEY};
}

int native_check(lua_State *lua)
{
    ratemap_worker *worker = to_worker(lua, 1);
    ratemap_worker_rule rules[RATEMAP_REQUESTS_MAX];
    ratemap_http_request http = {sizeof http, .flags = RATEMAP_NOWAIT | RATEMAP_OWNED};
    ratemap_worker_request request = {sizeof request, &http, rules,
                                      .flags = RATEMAP_BEGIN_FAIL_CLOSED};

    luaL_checktype(lua, 2, LUA_TTABLE);
    request.rule_count = lua_rawlen(lua, 2);
    if (request.rule_count < 1 || request.rule_count > RATEMAP_REQUESTS_MAX)
        return luaL_error(lua, "pass 1 to %d checks", RATEMAP_REQUESTS_MAX);
    for (size_t i = 0; i < request.rule_count; i++)
        rules[i] = read_rule(lua, 2, (int)i + 1);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    request.context = &(struct context){.decision = decision_push(lua)};
    return begin(lua, worker, &request);
}

enum {
    WORKER = 1,
    FAILS_CLOSED,
    STATUS,
    METHOD,
    TARGET,
    HOST,
    PEER,
    HEADERS,
    BODY,
    RULE,
    KEY,
    COST
};

static uint32_t flags_for(lua_State *lua)
{
    return lua_toboolean(lua, FAILS_CLOSED) ? RATEMAP_BEGIN_FAIL_CLOSED : 0;
}

int native_check_request(lua_State *lua)
{
    lua_settop(lua, COST);

    struct headers headers = to_headers(lua, HEADERS);
    struct context context = {.key = to_optional_text(lua, KEY)};
    ratemap_http_request http = {
        sizeof http,
        to_text(lua, METHOD),
        to_text(lua, TARGET),
        .peer_text = to_optional_text(lua, PEER),
        .next_header = next_header,
        .context = &headers,
        .flags = RATEMAP_NOWAIT | RATEMAP_OWNED | RATEMAP_BODY_ON_DEMAND | RATEMAP_SEES_RESPONSE,
        .host = to_optional_text(lua, HOST),
        .body = to_optional_text(lua, BODY),
    };
    ratemap_worker_request request = {
        sizeof request,          &http,
        .flags = flags_for(lua), .denial_status = (int)luaL_checkinteger(lua, STATUS),
        .evaluate = evaluate,    .context = &context};

    if (!lua_isnil(lua, RULE)) {
        request.rules = to_rule(lua, RULE);
        request.rules->cost = to_cost(lua, COST);
        request.rule_count = 1;
    }
    context.decision = decision_push(lua);
    context.decision->is_http = true;
    return begin(lua, to_worker(lua, WORKER), &request);
}

/* It creates no Lua object. The key takes the place of the peer, so an address is a client. */
int native_denies(lua_State *lua)
{
    struct decision decision; /* `space` is too large to clear */
    ratemap_worker *worker = to_worker(lua, WORKER);
    ratemap_http_request http = {sizeof http, .peer_text = to_text(lua, 4),
                                 .flags = RATEMAP_NOWAIT};
    ratemap_worker_request request = {sizeof request,
                                      &http,
                                      to_rule(lua, 3),
                                      1,
                                      flags_for(lua),
                                      .allocate = allocate,
                                      .context = &(struct context){.decision = &decision}};

    decision.heap = NULL;
    request.rules->cost = 1;

    int status = ratemap_worker_begin(worker, &request, &decision.check, NULL);
    bool needs_action = decision.check && decision.check->needs_end;
    bool denies = decision.check && decision.check->http_status != 0;
    if (status < 0 || needs_action) {
        ratemap_worker_count_failure(worker, RATEMAP_ERR_UNSUPPORTED, request.flags);
        denies = request.flags & RATEMAP_BEGIN_FAIL_CLOSED;
    }
    ratemap_worker_end(decision.check, 0);
    free(decision.heap);
    lua_pushboolean(lua, denies);
    lua_pushboolean(lua, needs_action);
    return 2;
}
