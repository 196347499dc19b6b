/* Making a region, with all its memory reserved. */
#pragma once

#include "config/config.h"

/* Returns a descriptor, or -1. */
int create_private(const struct config *config, ratemap_error *error);

/* True if the path then exists, whoever made it. */
bool create_named(const struct config *config, ratemap_error *error);
