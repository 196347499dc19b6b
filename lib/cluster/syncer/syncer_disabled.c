/* Replaces the syncer in a build without Redis. */
#include "base/error.h"

int ratemap_sync_start(ratemap *map, const ratemap_sync_options *options, ratemap_error *error)
{
    (void)map, (void)options;
    if (error)
        fail(error, RATEMAP_ERR_UNSUPPORTED,
             "ratemap was built without Redis; install hiredis and libmd and rebuild it");
    return RATEMAP_ERR_UNSUPPORTED;
}

void ratemap_sync_stop(ratemap *map)
{
    (void)map;
}
