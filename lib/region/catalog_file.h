/* Reading and writing a catalog in the region's file. */
#pragma once

#include "region/catalog.h"

/* Reads and validates the live catalog without a lock. `error` is written only on failure. */
bool catalog_load(const struct region_header *header, int fd, const char *path,
                  struct revision *live, ratemap_error *error);

/* Sets the catalog's checksum, and writes it at the offset in its generation. */
bool catalog_store(int fd, struct revision revision, const char *path, ratemap_error *error);
