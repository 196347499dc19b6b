/* POLICY[,POLICY...] with one key and one cost: checked together, all or nothing. */
#pragma once

#include <ratemap.h>

struct policy_list {
    size_t count;
    ratemap_request requests[RATEMAP_REQUESTS_MAX];
    char fault[192]; /* after a failure; it may quote any bytes */
};

bool policy_list_find(struct policy_list *list, ratemap *map, const char *names);

/* Gives every request all of `terms` but its policy. `out` and `each` as for ratemap_check_all. */
int policy_list_check(struct policy_list *list, ratemap_request terms, ratemap_decision *out,
                      ratemap_decision *each);
