/* A POLICY[,POLICY...] list, checked all or nothing with one key and one cost. */
#pragma once

#include <ratemap.h>

struct policy_list {
    size_t count;
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    char error[192]; /* the error message; it may quote unescaped user input */
};

bool policy_list_find(struct policy_list *list, ratemap *map, const char *names);

/* Checks `request` against every policy in the list. See ratemap_check_all for `out` and `each`. */
int policy_list_check(struct policy_list *list, ratemap_request request, ratemap_decision *out,
                      ratemap_decision *each);
