#include "operation.h"

#include <stdarg.h>
#include <string.h>

#include "cluster_status.h"
#include "output.h"
#include "policy_file.h"
#include "policy_list.h"

json_object *operation_result(struct operation *operation)
{
    operation->result = json_object_new_object();
    return operation->result;
}

bool operation_fail(struct operation *operation, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(operation->error.message, sizeof operation->error.message, format, arguments);
    va_end(arguments);
    operation->error.code = code;
    return false;
}

bool operation_check(struct operation *operation, int status)
{
    return status >= 0 || operation_fail(operation, status, "%s", ratemap_strerror(status));
}

void operation_note(struct operation *operation, const char *format, ...)
{
    char note[sizeof operation->error.message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (operation->notes)
        json_object_array_add(operation->notes, json_for_bytes(note, strlen(note)));
    else
        print_error("note: %s", note);
}

void operation_note_fallback(struct operation *operation, const ratemap_decision *decision)
{
    if (decision->reason != RATEMAP_REASON_UNREACHABLE || operation->has_noted_fallback)
        return;
    operation->has_noted_fallback = true;
    operation_note(operation, "decided by `on_unreachable` because %s",
                   unreachable_cause(operation->map));
}

bool operation_find_policies(struct operation *operation, struct policy_list *list)
{
    return policy_list_find(list, operation->map, operation->policy) ||
           operation_fail(operation, RATEMAP_ERR_REMOVED, "%s%s", list->error,
                          ratemap_differs(operation->map) ? ", and `ratemap apply` makes them live"
                                                          : "");
}

bool operation_find_policy(struct operation *operation, ratemap_policy **policy)
{
    struct policy_list list;

    *policy = NULL;
    if (!operation->policy)
        return true;
    if (strchr(operation->policy, ','))
        return operation_fail(operation, RATEMAP_ERR_ARGUMENT, "%s accepts only one policy",
                              operation->arguments.command);
    if (!operation_find_policies(operation, &list))
        return false;
    *policy = list.requests[0].policy;
    return true;
}

ratemap_text routed_key(const ratemap *map, ratemap_text key, char buffer[RATEMAP_ADDRESS_KEY_SIZE])
{
    return ratemap_address_text_key(map, key, buffer) > 0 ? text_of(buffer) : key;
}

bool key_is_in_use(const ratemap_key_info *info)
{
    return info->next_reset_ns || info->override_left_ns || info->credit_left_ns ||
           info->ban_left_ns;
}

bool text_equals(ratemap_text a, ratemap_text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.start, b.start, a.length) == 0);
}

int run_as_command(const struct arguments *arguments, uint64_t open_flags, operation_run *run,
                   struct operation operation)
{
    operation.arguments = *arguments;
    operation.map = open_policy_file(arguments, open_flags);
    if (!operation.map)
        return EXIT_ERROR;

    bool ok = run(&operation);
    if (ok && operation.result)
        json_print(operation.result);
    else
        json_object_put(operation.result);
    if (!ok && operation.error.code == RATEMAP_ERR_CONFIG)
        print_lib_error(&operation.error);
    else if (!ok)
        print_error("%s", operation.error.message);
    if (ok && !ratemap_region_path(operation.map))
        print_error("note: the region is private, so its state is lost when this command exits");
    if (ok)
        warn_if_file_differs(operation.map);
    ratemap_close(operation.map);
    return !ok ? EXIT_ERROR : operation.is_denied ? EXIT_DENIED : EXIT_OK;
}
