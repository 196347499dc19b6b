/* A process's attachment to a region. */
#pragma once

#include "region/catalog_file.h"
#include "region/clock.h"

/* Apart from `header`, these are private copies. */
struct region {
    struct region_header *header; /* NULL when detached */
    int fd; /* kept, as a worker that has dropped its privileges could not open the file again */
    const char *name; /* for messages: the path, or "private" */
    bool is_named;
    struct region_clock clock;
    enum trust tsc_trust;
    uint8_t secret[HASH_SECRET_BYTES];
};

/* `region` starts as zeros, and must not outlive `config`. */
bool region_open(struct region *region, const struct config *config, bool may_create,
                 ratemap_error *error);
void region_close(struct region *region);
bool region_destroy(const struct region_settings *settings, ratemap_error *error);

/* Sets the clock as a catalog and the kernel would have it. A caller that a change overtakes may
 * set the wrong one of two clocks that agree; the next to open the region puts that right. */
void region_choose_clock(const struct region *region, const struct catalog *catalog);

/* Reads the header and the catalog again, and checks them. */
bool region_verify(const struct region *region, ratemap_error *error);

/* Whether an opener would now get another region, or none. */
bool region_is_split(const struct region *region);

/* Excludes every other changer, in this process too. Returns what to unlock, or -1. */
int region_lock(const struct region *region, uint64_t timeout_ns, ratemap_error *error);
void region_unlock(int lock);

static inline bool region_load(const struct region *region, struct revision *live,
                               ratemap_error *error)
{
    return catalog_load(region->header, region->fd, region->name, live, error);
}
