#include "cluster_status.h"

#include <string.h>

bool is_cluster_policy(const ratemap_policy_info *info)
{
    return info->scope && strcmp(info->scope, "cluster") == 0;
}

ratemap_sync_stats cluster_state(ratemap *map)
{
    ratemap_sync_stats stats = {.size = sizeof stats};
    return ratemap_region_sync_stats(map, &stats) == RATEMAP_OK ? stats : (ratemap_sync_stats){0};
}

const char *why_unreachable(ratemap *map)
{
    return cluster_state(map).has_syncer ? "Redis is unreachable"
                                         : "the region has no syncer; run `ratemap sync`";
}
