/* Creating a region, with all its memory allocated in advance. */
#pragma once

#include "region/catalog.h"

/* Returns a descriptor, or -1. */
int create_private(const struct config *config, ratemap_error *error);

/* Fills a new region that nobody else can reach yet. */
struct region_filler {
    bool (*fill)(int fd, void *context, ratemap_error *error); /* may be NULL */
    void *context;
};

/* Succeeds if the path exists afterwards. `is_ours` is false if another process created it. */
bool create_named(const struct config *config, struct region_filler filler, bool *is_ours,
                  ratemap_error *error);

/* Checks that there is space for a named region with this first revision, and creates nothing. */
bool create_check(const struct config *config, struct revision first, ratemap_error *error);
