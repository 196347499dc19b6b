/* The addon's entry point. */
#include "addon.h"

#define CONSTANT(name) .utf8name = #name, .value = new_number(env, RATEMAP_##name)

static void define_constants(napi_env env, napi_value exports)
{
    const napi_property_descriptor constants[] = {
        {CONSTANT(BODY_MAX)},           {CONSTANT(HEADER_ADD)},      {CONSTANT(HEADER_SKIP)},
        {CONSTANT(COUNTER_GET)},        {CONSTANT(COUNTER_ADD)},     {CONSTANT(COUNTER_DELETE)},
        {CONSTANT(COUNTER_IF_PRESENT)}, {CONSTANT(COUNTER_BOUNDED)},
    };

    napi_define_properties(env, exports, COUNT_OF(constants), constants);
}

NAPI_MODULE_INIT()
{
    static const napi_property_descriptor functions[] = {
        {"open", .method = worker_open},      {"close", .method = worker_close},
        {"begin", .method = check_begin},     {"poll", .method = check_poll},
        {"respond", .method = check_respond}, {"renew", .method = check_renew},
        {"end", .method = check_end},         {"call", .method = call_on_key},
        {"counter", .method = counter_bind},  {"merge", .method = headers_merge},
    };

    napi_define_properties(env, exports, COUNT_OF(functions), functions);
    define_constants(env, exports);
    return exports;
}
