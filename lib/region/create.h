/* Creating a region, with all its memory allocated in advance. */
#pragma once

#include "config/config.h"

/* Returns a descriptor, or -1. */
int create_private(const struct config *config, ratemap_error *error);

/* Succeeds if the path exists afterwards, even if another process created it. */
bool create_named(const struct config *config, ratemap_error *error);
