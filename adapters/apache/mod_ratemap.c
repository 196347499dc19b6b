/* Where the module joins Apache, which names it after this file.
 *
 * A request is checked in two steps, before authentication and after it, and in each at most once.
 * Apache runs header_parser before any access check, and again after an internal redirect. But
 * DirectoryIndex, FallbackResource and MultiViews move a request into other sections without it,
 * the last during type_checker and the others during fixups. So fixups look again, first and last.
 */
#include "module.h"

#include "response.h"
#include "child.h"
#include "directives.h"
#include "lifecycle.h"
#include "request.h"

static void register_hooks(apr_pool_t *pool)
{
    (void)pool;
    ap_hook_pre_config(directives_begin, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_check_config(parent_check_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_post_config(parent_post_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);

    /* Last, so that SetEnvIf can pick a policy or a key. */
    ap_hook_header_parser(request_check_early, NULL, NULL, APR_HOOK_LAST);
    ap_hook_fixups(request_check_late, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_fixups(request_check_late, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_post_read_request(request_follow_redirect, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_protocol_switch(request_switch_protocol, NULL, NULL, APR_HOOK_FIRST);

    answer_register_filter();
    ap_hook_insert_filter(request_insert_filter, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_insert_error_filter(request_insert_filter, NULL, NULL, APR_HOOK_MIDDLE);
}

module ratemap_module = {
    STANDARD20_MODULE_STUFF, .create_dir_config = scope_create, .merge_dir_config = scope_merge,
    .cmds = directives,      .register_hooks = register_hooks,
};
