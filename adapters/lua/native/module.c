/* The entry point, the workers and the log.
 *
 * A process has one worker for each policy file, which all its Lua states share and which is never
 * closed. So HAProxy's threads share a private region and a syncer, and nginx's master keeps its
 * counts when a reload replaces its Lua state.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "native.h"

struct known_worker {
    ratemap_worker *worker;
    struct known_worker *next;
    char config[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the next two */
static struct known_worker *workers;
ratemap_log_queue *log_queue;

static ratemap_worker *find_or_create(const char *config)
{
    ratemap_worker_options options = {sizeof options, config, .queue = log_queue};
    struct known_worker *known = workers;

    while (known && strcmp(known->config, config) != 0)
        known = known->next;
    if (known)
        return known->worker;

    options.flags = RATEMAP_WORKER_SYNC_NOWAIT | RATEMAP_WORKER_RETRY | RATEMAP_WORKER_KEEP_MAP;
    known = malloc(sizeof *known + strlen(config) + 1);
    if (!known || !(known->worker = ratemap_worker_create(&options))) {
        free(known);
        return NULL;
    }
    memcpy(known->config, config, strlen(config) + 1);
    known->next = workers;
    workers = known;
    return known->worker;
}

/* Neither HAProxy nor nginx needs a hook of its own to return the unused leases. */
__attribute__((destructor)) static void stop_workers(void)
{
    for (const struct known_worker *known = workers; known; known = known->next)
        ratemap_worker_stop(known->worker);
}

ratemap_worker *to_worker(lua_State *lua, int index)
{
    luaL_checktype(lua, index, LUA_TLIGHTUSERDATA);
    return lua_touserdata(lua, index);
}

ratemap_text to_text(lua_State *lua, int index)
{
    ratemap_text text;

    text.start = luaL_checklstring(lua, index, &text.length);
    return text;
}

ratemap_text to_optional_text(lua_State *lua, int index)
{
    return lua_isnoneornil(lua, index) ? (ratemap_text){NULL, 0} : to_text(lua, index);
}

int return_failure(lua_State *lua, const char *message)
{
    lua_pushnil(lua);
    lua_pushstring(lua, message);
    return 2;
}

static int native_worker(lua_State *lua)
{
    const char *config = luaL_checkstring(lua, 1);

    pthread_mutex_lock(&lock);
    ratemap_worker *worker = find_or_create(config);
    pthread_mutex_unlock(&lock);
    if (!worker)
        return luaL_error(lua, "out of memory");
    lua_pushlightuserdata(lua, worker);
    return 1;
}

static int native_open(lua_State *lua)
{
    ratemap_worker *worker = to_worker(lua, 1);
    const char *config = to_optional_text(lua, 2).start;
    ratemap_error error;
    int status = config ? ratemap_worker_reload(worker, config, &error)
                        : ratemap_worker_prepare(worker, RATEMAP_WORKER_NEEDS_OPEN, &error);
    ratemap_worker_ref *ref = ratemap_worker_acquire(worker, NULL);
    bool has_map = ref;

    ratemap_worker_ref_release(ref);
    lua_pushboolean(lua, has_map);
    lua_pushstring(lua, status < 0 ? error.message : NULL);
    return 2;
}

static int native_next_log_line(lua_State *lua)
{
    ratemap_log_line line;

    while (ratemap_log_queue_next(log_queue, &line)) {
        if (line.level != RATEMAP_LOG_INFO) {
            lua_pushstring(lua, line.message);
            return 1;
        }
    }
    return 0;
}

static int native_log_once(lua_State *lua)
{
    ratemap_log_queue_add_once(log_queue, luaL_checkstring(lua, 1));
    return 0;
}

static int native_sleep(lua_State *lua)
{
    ratemap_decision_wait(
        &(ratemap_decision){.delay_ns = (int64_t)(luaL_checknumber(lua, 1) * 1e9)});
    return 0;
}

RATEMAP_API int LUAOPEN(lua_State *lua);

int LUAOPEN(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"call", native_call},
        {"check", native_check},
        {"check_request", native_check_request},
        {"denies", native_denies},
        {"field", native_field},
        {"finish", native_finish},
        {"headers", native_headers},
        {"limit", native_limit},
        {"log_once", native_log_once},
        {"needs_end", native_needs_end},
        {"needs_response", native_needs_response},
        {"next_log_line", native_next_log_line},
        {"open", native_open},
        {"poll", native_poll},
        {"refusal", native_refusal},
        {"respond", native_respond},
        {"rule", native_rule},
        {"sleep", native_sleep},
        {"worker", native_worker},
        {NULL, NULL},
    };

    pthread_mutex_lock(&lock);
    if (!log_queue)
        log_queue = ratemap_log_queue_create();
    pthread_mutex_unlock(&lock);
    if (!log_queue)
        return luaL_error(lua, "out of memory");

    define_decision(lua);
    lua_newtable(lua);
    luaL_setfuncs(lua, functions, 0);
    lua_pushstring(lua, ratemap_version());
    lua_setfield(lua, -2, "version");
    lua_pushlightuserdata(lua, (void *)&native_ffi_limit);
    lua_setfield(lua, -2, "ffi_limit");
    lua_pushinteger(lua, RATEMAP_BODY_MAX);
    lua_setfield(lua, -2, "BODY_MAX");
    return 1;
}
