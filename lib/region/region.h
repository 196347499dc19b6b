/* A process's attachment to a region. */
#pragma once

#include "region/catalog_file.h"
#include "region/clock.h"
#include "region/create.h"

/* Only `header` and `clock.shared` point into shared memory. The rest is this process's own. */
struct region {
    struct region_header *header; /* NULL when detached */
    int fd; /* kept open, because a worker that drops its privileges cannot reopen the file */
    const char *name; /* for messages: the path, or "private" */
    bool is_named;
    struct region_clock clock;
    enum trust tsc_trust;
    uint8_t secret[HASH_SECRET_BYTES];
    struct region_filler filler; /* optional: set it before region_open */
};

/* `region` must be zeroed, and must not outlive `config`. */
bool region_open(struct region *region, const struct config *config, bool may_create,
                 ratemap_error *error);

/* Attaches to a region that has no name yet, or never will. It takes ownership of `fd`. */
bool region_attach(struct region *region, int fd, ratemap_error *error);

void region_close(struct region *region);
bool region_destroy(const struct region_settings *settings, ratemap_error *error);

/* Selects the cycle counter or the kernel's clock, by the catalog and the kernel's clock source. A
 * race with a reconfiguration may select the wrong one. That is harmless, because the two agree,
 * and the next opener corrects it. */
void region_choose_clock(const struct region *region, const struct catalog *catalog);

/* Rereads and validates the header and the catalog. */
bool region_verify(const struct region *region, ratemap_error *error);

/* Detects split brain: a new opener would get a different region, or none. */
bool region_is_split(const struct region *region);

/* Whether the region has `reconfigure = apply`. Only a holder of the lock changes that. */
static inline bool region_is_apply_only(const struct region *region)
{
    return shared_load(&region->header->is_apply_only) != 0;
}

/* Locks out other reconfigurations, even in this process. Returns a descriptor to unlock, or -1. */
int region_lock(const struct region *region, uint64_t timeout_ns, ratemap_error *error);
void region_unlock(int lock);

static inline bool region_load(const struct region *region, struct revision *live,
                               ratemap_error *error)
{
    return catalog_load(region->header, region->fd, region->name, live, error);
}
