/* Simulates an apply that dies after publishing its catalog, before it has migrated any key. */
#pragma once

#include "admin/reconfigure.h"
#include "region/catalog_publish.h"
#include "support/require.h"

static inline void start_interrupted_migration(ratemap *map, const char *text)
{
    struct config config;
    struct reconfiguration change = {0};
    ratemap_error error;

    if (!config_read_text(&config, text, REGION_OPTIONAL, &error) ||
        !reconfigure_plan(map, &config, &change, &error) ||
        !publish_revision(&map->region, change.before, change.after, &error) ||
        !map_refresh(map, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    reconfiguration_free(&change);
    config_free(&config);
}
