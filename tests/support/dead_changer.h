/* Plays a changer that dies once its change is live, before it has moved any key. */
#pragma once

#include "admin/reconfigure.h"
#include "region/catalog_publish.h"
#include "support/require.h"

static inline void leave_moving(ratemap *map, const char *text)
{
    struct config config;
    struct reform reform = {0};
    ratemap_error error;

    if (!config_read_text(&config, text, REGION_OPTIONAL, &error) ||
        !reform_plan(map, &config, &reform, &error) ||
        !publish_edition(&map->region, reform.before, reform.after, &error) ||
        !map_follow(map, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    reform_free(&reform);
    config_free(&config);
}
