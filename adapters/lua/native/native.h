/* Declarations that the files of ratemap.native share. ratemap/native.lua describes each function.
 */
#pragma once

#include <lauxlib.h>
#include <ratemap.h>

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#endif

/* The userdata of a decision. Most checks fit in `space`, and then need no finalizer. */
struct decision {
    ratemap_worker_check *check; /* NULL unless a check made it */
    ratemap_decision value;      /* only without a check */
    bool is_http;                /* its failures are logged instead of returned */
    void *heap;                  /* the check, if it does not fit */
    double space[80];
};

/* module.c */
extern ratemap_log_queue *log_queue;
ratemap_worker *to_worker(lua_State *lua, int index);
ratemap_text to_text(lua_State *lua, int index);
ratemap_text to_optional_text(lua_State *lua, int index);
int return_failure(lua_State *lua, const char *message);

/* decision.c */
void define_decision(lua_State *lua);
struct decision *decision_push(lua_State *lua);
void *decision_allocate(struct decision *decision, size_t size);

/* The decision is on top of the stack. Returns the number of results. */
int decision_return(lua_State *lua, struct decision *decision);
int native_poll(lua_State *lua);
int native_finish(lua_State *lua);
int native_field(lua_State *lua);
int native_headers(lua_State *lua);
int native_refusal(lua_State *lua);
int native_respond(lua_State *lua);
int native_needs_response(lua_State *lua);
int native_needs_end(lua_State *lua);

/* headers.c. Headers are one string of lines, or a table of names with a value or a list. */
struct headers {
    lua_State *lua;
    int index;
    ratemap_text lines; /* `start` is NULL for a table */
};
struct headers to_headers(lua_State *lua, int index);
ratemap_next_header next_header;

/* request.c */
int native_rule(lua_State *lua);
int native_check(lua_State *lua);
int native_check_request(lua_State *lua);
int native_denies(lua_State *lua);

/* keys.c */
int native_call(lua_State *lua);
int native_limit(lua_State *lua);

/* native_limit for LuaJIT's FFI, which cannot find a symbol in a module that `require` has loaded.
 * ratemap/limit/region.lua repeats the type. */
typedef int (*ffi_limit)(ratemap_worker *worker, const char *name, size_t name_length,
                         const char *key, size_t key_length, double results[2]);
extern const ffi_limit native_ffi_limit;
