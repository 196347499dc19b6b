#include "policy_list.h"

#include <stdio.h>
#include <string.h>

#include "output.h"

static bool add_policy(struct policy_list *list, ratemap *map, const char *name, size_t length)
{
    char copy[QUOTED_BYTES_MAX + 1];

    snprintf(copy, sizeof copy, "%.*s", (int)utf8_truncate(name, length, QUOTED_BYTES_MAX), name);
    ratemap_policy *policy = ratemap_find(map, copy);
    if (!policy)
        snprintf(list->error, sizeof list->error,
                 "unknown policy \"%s\"; `ratemap validate` lists the policies in the file", copy);
    else if (list->count == RATEMAP_REQUESTS_MAX)
        snprintf(list->error, sizeof list->error, "at most %d policies can be checked together",
                 RATEMAP_REQUESTS_MAX);
    else
        list->requests[list->count++].policy = policy;
    return list->error[0] == '\0';
}

bool policy_list_find(struct policy_list *list, ratemap *map, const char *names)
{
    list->count = 0;
    list->error[0] = '\0';
    for (;;) {
        size_t length = strcspn(names, ",");
        if (!add_policy(list, map, names, length))
            return false;
        if (names[length] == '\0')
            return true;
        names += length + 1;
    }
}

int policy_list_check(struct policy_list *list, ratemap_request request, ratemap_decision *out,
                      ratemap_decision *each)
{
    for (size_t i = 0; i < list->count; i++) {
        request.policy = list->requests[i].policy;
        list->requests[i] = request;
    }
    return ratemap_check_all(list->requests, list->count, out, each);
}
