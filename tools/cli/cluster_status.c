#include "cluster_status.h"

ratemap_sync_stats get_sync_stats(ratemap *map)
{
    ratemap_sync_stats stats = {.size = sizeof stats};
    return ratemap_region_sync_stats(map, &stats) == RATEMAP_OK ? stats : (ratemap_sync_stats){0};
}

const char *unreachable_cause(ratemap *map)
{
    return get_sync_stats(map).has_syncer ? "Redis is unreachable"
                                          : "the region has no syncer; run `ratemap sync`";
}
