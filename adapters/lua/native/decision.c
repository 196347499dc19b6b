/* A decision's fields, and the later steps of the check that made it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "native.h"

/* A finalizer makes collection slower, so only the second type has one. */
#define PLAIN_TYPE     "ratemap.decision"
#define FINALIZED_TYPE "ratemap.decision with a finalizer"

static struct decision *to_decision(lua_State *lua, int index)
{
    struct decision *decision = luaL_testudata(lua, index, PLAIN_TYPE);

    return decision ? decision : luaL_checkudata(lua, index, FINALIZED_TYPE);
}

static ratemap_worker_check *to_check(lua_State *lua, int index)
{
    ratemap_worker_check *check = to_decision(lua, index)->check;

    luaL_argcheck(lua, check, index, "no check made this decision");
    return check;
}

struct decision *decision_push(lua_State *lua)
{
    struct decision *decision = lua_newuserdata(lua, sizeof *decision);

    memset(decision, 0, offsetof(struct decision, space));
    luaL_setmetatable(lua, PLAIN_TYPE);
    return decision;
}

/* A second call means that the first memory is no longer used. */
void *decision_allocate(struct decision *decision, size_t size)
{
    free(decision->heap);
    decision->heap = size > sizeof decision->space ? malloc(size) : NULL;
    return size > sizeof decision->space ? decision->heap : decision->space;
}

static double to_seconds(int64_t ns)
{
    return ns == RATEMAP_NEVER ? INFINITY : (double)ns / 1e9;
}

static int push_state(lua_State *lua, const ratemap_worker_check *check)
{
    lua_pushinteger(lua, check->http_status);
    lua_pushnumber(lua, to_seconds(check->wait_ns));
    lua_pushboolean(lua, check->outcome == RATEMAP_OUTCOME_PENDING);
    return 3;
}

int decision_return(lua_State *lua, struct decision *decision)
{
    if (decision->heap || decision->check->needs_end)
        luaL_setmetatable(lua, FINALIZED_TYPE);
    return 1 + push_state(lua, decision->check);
}

int native_poll(lua_State *lua)
{
    ratemap_worker_check *check = to_check(lua, 1);
    bool logs = to_decision(lua, 1)->is_http;
    ratemap_error error = {0};

    ratemap_worker_poll(check, logs ? NULL : &error);
    return error.code < 0 ? return_failure(lua, error.message) : push_state(lua, check);
}

int native_finish(lua_State *lua)
{
    ratemap_worker_end(to_decision(lua, 1)->check, 0);
    return 0;
}

static int finalize(lua_State *lua)
{
    struct decision *decision = to_decision(lua, 1);

    ratemap_worker_end(decision->check, 0);
    free(decision->heap);
    decision->check = decision->heap = NULL;
    return 0;
}

int native_field(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 2);
    ratemap_field field = 0;
    char buffer[RATEMAP_FIELD_SIZE];

    while (field < RATEMAP_FIELD_COUNT && strcmp(ratemap_worker_field_name(field), name) != 0)
        field++;
    if (field == RATEMAP_FIELD_COUNT)
        return luaL_error(
            lua,
            "there is no field \"%s\"; use status, route, policy, key, reason, limit, "
            "remaining, retry_after or delay",
            name);

    ratemap_text text =
        ratemap_worker_field(lua_isnil(lua, 1) ? NULL : to_check(lua, 1), field, buffer);
    if (text.start)
        lua_pushlstring(lua, text.start, text.length);
    else
        lua_pushnil(lua);
    return 1;
}

/* ---- Headers ---- */

/* The response comes after the delay. */
static size_t read_headers(const struct decision *decision, ratemap_header *headers)
{
    const ratemap_worker_check *check = decision->check;

    return check ? ratemap_worker_headers(check, check->wait_ns, headers, RATEMAP_HEADERS_MAX)
                 : ratemap_headers(&decision->value, headers, RATEMAP_HEADERS_MAX);
}

static void set_header(lua_State *lua, int table, const ratemap_header *header)
{
    lua_pushstring(lua, header->value);
    lua_setfield(lua, table, header->name);
}

static void push_headers(lua_State *lua, const ratemap_header *headers, size_t count)
{
    lua_createtable(lua, 0, (int)count);
    for (size_t i = 0; i < count; i++)
        set_header(lua, lua_gettop(lua), &headers[i]);
}

int native_headers(lua_State *lua)
{
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_header_action actions[RATEMAP_HEADERS_MAX];
    struct headers theirs = to_headers(lua, 2);
    size_t count = read_headers(to_decision(lua, 1), headers);

    ratemap_merge_headers(headers, count, next_header, &theirs, actions);
    lua_settop(lua, 2);
    lua_createtable(lua, 0, (int)count);
    lua_newtable(lua);
    for (size_t i = 0; i < count; i++) {
        if (actions[i] != RATEMAP_HEADER_SKIP)
            set_header(lua, actions[i] == RATEMAP_HEADER_ADD ? 3 : 4, &headers[i]);
    }
    return 2;
}

int native_refusal(lua_State *lua)
{
    struct headers headers = to_headers(lua, 2);
    ratemap_http_request http = {sizeof http, .next_header = next_header, .context = &headers};
    ratemap_refusal refusal = {.size = sizeof refusal};

    ratemap_worker_refusal(to_check(lua, 1), &http, &refusal);
    push_headers(lua, refusal.headers, refusal.header_count);
    lua_pushstring(lua, refusal.content_type);
    lua_pushstring(lua, refusal.body);
    return 3;
}

int native_respond(lua_State *lua)
{
    struct headers headers = to_headers(lua, 3);
    ratemap_http_response response = {sizeof response, (int)luaL_checkinteger(lua, 2),
                                      .next_header = next_header, .context = &headers};

    ratemap_worker_respond(to_check(lua, 1), &response);
    return 0;
}

int native_needs_response(lua_State *lua)
{
    lua_pushboolean(lua, to_check(lua, 1)->needs_response);
    return 1;
}

int native_needs_end(lua_State *lua)
{
    lua_pushboolean(lua, to_check(lua, 1)->needs_end);
    return 1;
}

/* ---- The public fields ---- */

static int renew(lua_State *lua)
{
    const ratemap_worker_check *check = to_decision(lua, 1)->check;

    lua_pushboolean(lua, check && check->has_decision &&
                             ratemap_renew_all(check->each, check->count) == RATEMAP_OK);
    return 1;
}

static bool push_number(lua_State *lua, const ratemap_decision *value, const char *name)
{
    const struct {
        const char *name;
        double value;
    } numbers[] = {
        {"limit", value->limit},
        {"remaining", value->remaining},
        {"debt", value->debt},
        {"retry_after", to_seconds(value->retry_after_ns)},
        {"reset_after", to_seconds(value->reset_after_ns)},
        {"delay", to_seconds(value->delay_ns)},
    };

    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        if (strcmp(name, numbers[i].name) == 0) {
            lua_pushnumber(lua, numbers[i].value);
            return true;
        }
    }
    return false;
}

static int get_field(lua_State *lua)
{
    const struct decision *decision = to_decision(lua, 1);
    const ratemap_worker_check *check = decision->check;
    const ratemap_decision *value =
        check && check->has_decision ? &check->decision : &decision->value;
    const char *name = luaL_checkstring(lua, 2);
    ratemap_header headers[RATEMAP_HEADERS_MAX];

    if (strcmp(name, "allowed") == 0)
        lua_pushboolean(lua, value->allowed);
    else if (strcmp(name, "reason") == 0)
        lua_pushstring(lua, ratemap_reason_name(value->reason));
    else if (strcmp(name, "policy") == 0)
        lua_pushstring(lua, ratemap_policy_name(value->policy));
    else if (strcmp(name, "headers") == 0)
        push_headers(lua, headers, read_headers(decision, headers));
    else if (strcmp(name, "release") == 0)
        lua_pushcfunction(lua, native_finish);
    else if (strcmp(name, "renew") == 0)
        lua_pushcfunction(lua, renew);
    else
        return push_number(lua, value, name);
    return 1;
}

void define_decision(lua_State *lua)
{
    static const luaL_Reg plain[] = {{"__index", get_field}, {NULL, NULL}};
    static const luaL_Reg finalized[] = {{"__index", get_field}, {"__gc", finalize}, {NULL, NULL}};

    luaL_newmetatable(lua, PLAIN_TYPE);
    luaL_setfuncs(lua, plain, 0);
    luaL_newmetatable(lua, FINALIZED_TYPE);
    luaL_setfuncs(lua, finalized, 0);
    lua_pop(lua, 2);
}
