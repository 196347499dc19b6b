/* The addon's entry point. */
#include "addon.h"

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
    return exports;
}
