#include "region/region.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "region/create.h"
#include "region/file.h"
#include "region/reboot.h"

/* A third or later attempt is needed only if the region has been destroyed again. */
#define OPEN_ATTEMPTS 8

/* With a corrupt secret, this process would hash keys differently and not share their counts. */
static bool copy_header(const struct region *region, struct region_header *header,
                        ratemap_error *error)
{
    if (!file_read(region->fd, (struct extent){0, sizeof *header}, header, region->name, error))
        return false;
    return (memcmp(header->magic, REGION_MAGIC, sizeof header->magic) == 0 &&
            header->version == REGION_VERSION &&
            header->secret_checksum == hash_checksum(header->secret, sizeof header->secret)) ||
           fail_damaged(region->name, "has a damaged header", error);
}

static bool map_header(struct region *region, ratemap_error *error)
{
    struct region_header header;

    if (!copy_header(region, &header, error))
        return false;

    void *base = mmap(NULL, sizeof header, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd, 0);
    if (base == MAP_FAILED)
        return fail_errno(error, "map region", region->name);
    region->header = base;
    memcpy(region->secret, header.secret, sizeof region->secret);
    return true;
}

static bool read_header(struct region *region, ratemap_error *error)
{
    if (shared_load(&region->header->generation) == GENERATION_DESTROYED)
        return file_destroy(region->fd, region->name, error) &&
               fail(error, RATEMAP_ERR_NO_REGION, "region %s was destroyed",
                    format_path(region->name).text);
    if (!reboot_recover_clock(region->header, region->fd, region->name, error))
        return false;
    region->clock =
        (struct region_clock){&region->header->clock, shared_load(&region->header->clock_offset)};
    region->tsc_trust = host_tsc_trust();
    return true;
}

/* If `fd` is -1, `error` is already set. */
bool region_attach(struct region *region, int fd, ratemap_error *error)
{
    if (fd < 0)
        return false;

    region->fd = fd;
    if (!map_header(region, error)) {
        close(fd);
        return false;
    }
    if (!read_header(region, error)) {
        region_close(region);
        return false;
    }
    return true;
}

bool region_open(struct region *region, const struct config *config, bool may_create,
                 ratemap_error *error)
{
    region->is_named = config->region.kind == REGION_NAMED;
    region->name = region->is_named ? config->region.path : "private";
    if (!region->is_named) {
        if (!may_create)
            return fail(
                error, RATEMAP_ERR_NO_REGION,
                "cannot attach to a private region from another process; set `region` to a name");
        return region_attach(region, create_private(config, error), error);
    }

    for (int attempt = 1; !region_attach(region, file_open(&config->region, error), error);
         attempt++) {
        if (error->code != RATEMAP_ERR_NO_REGION || !may_create || attempt == OPEN_ATTEMPTS ||
            !create_named(config, region->filler, &(bool){false}, error))
            return false;
    }
    return true;
}

void region_close(struct region *region)
{
    if (!region->header)
        return;
    munmap(region->header, sizeof *region->header);
    close(region->fd);
    region->header = NULL;
}

bool region_destroy(const struct region_settings *settings, ratemap_error *error)
{
    if (settings->kind == REGION_PRIVATE)
        return fail(
            error, RATEMAP_ERR_NO_REGION,
            "a private region has no file to remove; it is freed when its last process exits");

    int fd = file_open(settings, error);
    if (fd < 0)
        return false;

    bool ok = file_destroy(fd, settings->path, error);
    close(fd);
    return ok;
}

void region_choose_clock(const struct region *region, const struct catalog *catalog)
{
    if (catalog->clock == CLOCK_CHOICE_SYSTEM || region->tsc_trust == DISTRUSTED)
        clock_forbid_cycles(&region->clock);
    else if (region->tsc_trust == TRUSTED)
        clock_allow_cycles(&region->clock);
}

bool region_verify(const struct region *region, ratemap_error *error)
{
    struct region_header header;
    struct revision live;

    if (!copy_header(region, &header, error) || !region_load(region, &live, error))
        return false;
    free(live.catalog);
    return shared_load(&region->header->clock_offset) == region->clock.offset ||
           fail_damaged(region->name, "has a clock offset that changed while in use", error);
}

bool region_is_split(const struct region *region)
{
    return region->is_named && file_is_unlinked(region->fd, region->name);
}

int region_lock(const struct region *region, uint64_t timeout_ns, ratemap_error *error)
{
    int lock = file_reopen(region->fd, region->name, error);

    if (lock >= 0 && !file_lock(lock, timeout_ns)) {
        fail_lock(region->name, error);
        close(lock);
        return -1;
    }
    return lock;
}

void region_unlock(int lock)
{
    file_unlock(lock);
    close(lock);
}
