/* A catalog's way into a region's file, and out of it. */
#pragma once

#include "region/catalog.h"

/* Reads the live catalog, and checks all that is in it. Takes no lock. `error` is written
 * only on failure. */
bool catalog_load(const struct region_header *header, int fd, const char *path,
                  struct revision *live, ratemap_error *error);

/* Writes a catalog, with its checksum, where its generation says. */
bool catalog_store(int fd, struct revision revision, const char *path, ratemap_error *error);
