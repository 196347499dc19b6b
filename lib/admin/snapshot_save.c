/* ratemap_save. The region's lock keeps the tables in place, and checks go on changing keys.
 *
 *   (A) A key's copy is a state that it had, with the side record of that state: the slot is the
 *       same before and after the cells are read, which needs only that the loads stay in order.
 *   (B) A key that leaves its slot for another may be copied twice. Loading keeps one copy.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "admin/snapshot_file.h"
#include "control/lock.h"
#include "control/record_sweep.h"
#include "control/record_writer.h"
#include "engine/override.h"
#include "engine/settle.h"
#include "region/file.h"

#define SLOTS_PER_PART 4096

/* The largest side record is a permit array. */
#define CELLS_MAX ((size_t)WORDS_PER_ENTRY * (PERMITS_MAX + 1))

struct saver {
    struct snapshot_writer writer;
    const struct region_view *region_view;
    struct pair slots[SLOTS_PER_PART];
    uint64_t cells[CELLS_MAX];
};

/* A mapped extent, by which an address becomes an offset. */
struct place {
    const void *start;
    uint64_t offset;
};

static void add(struct saver *saver, struct place place, const void *address, const void *copy,
                size_t bytes)
{
    uint64_t offset = place.offset + (uint64_t)((const char *)address - (const char *)place.start);

    if (bytes > 0)
        snapshot_add(&saver->writer, (struct extent){offset, bytes}, copy);
}

/* Returns false if the slot has changed. (A) */
static bool copy_cells(struct saver *saver, const struct view *view, struct slot_ref ref)
{
    const shared_word *cells = table_cells(&view->table, ref.slot);

    if (!was_settled(view->algorithm, view, ref))
        return false;
    for (uint64_t i = 0; i < view->params.cells; i++)
        saver->cells[i] = shared_load(&cells[i]);
    return pair_is_unchanged(ref.slot, ref.seen);
}

/* Returns zeros for a slot without a key. */
static ALWAYS_INLINE struct pair copy_slot(struct saver *saver, const struct view *view,
                                           struct place place, uint64_t index)
{
    for (;;) {
        struct slot_ref ref = table_slot_ref(&view->table, index);
        bool has_key = tag_kind(ref.seen.tag) == SLOT_OCCUPIED;

        if (unlikely(shared_load(&ref.slot->tag) != ref.seen.tag))
            continue;
        if (likely(view->params.cells == 0) || !has_key)
            return (struct pair){has_key ? ref.seen.tag : 0, has_key ? ref.seen.state : 0};
        if (copy_cells(saver, view, ref)) {
            add(saver, place, table_cells(&view->table, ref.slot), saver->cells,
                view->params.cells * sizeof(uint64_t));
            return ref.seen;
        }
    }
}

static void save_table(struct saver *saver, const struct view *view, uint64_t offset)
{
    struct place place = {view->table.slots, offset};
    uint64_t slots = table_slot_count(&view->table);

    for (uint64_t first = 0; first < slots; first += SLOTS_PER_PART) {
        uint64_t count = min_u64(slots - first, SLOTS_PER_PART), any = 0;

        for (uint64_t i = 0; i < count; i++) {
            saver->slots[i] = copy_slot(saver, view, place, first + i);
            any |= saver->slots[i].tag;
        }
        if (any)
            add(saver, place, &view->table.slots[first], saver->slots, count * sizeof(struct pair));
    }
}

/* Returns false if the head has changed. */
static bool copy_override_cells(struct saver *saver, const struct record_ref *ref,
                                const struct record_data *data)
{
    const struct view *view = region_view_find_id(saver->region_view, data->policy);
    struct key_view key;

    if (!view || head_kind(ref->head.seen) == HEAD_IDLE ||
        key_view_find(&key, view, key_of_record(view, ref->head.seen.tag, data->type), AS_LATEST) !=
            0 ||
        !key.ref.head.slot)
        return true;
    return copy_cells(saver, view_local(key.view), ref->head);
}

static void save_record(struct saver *saver, struct place place, uint64_t fingerprint)
{
    struct record_data data;
    struct record_ref ref;
    uint64_t cells;

    do {
        ref = record_find_settled(saver->region_view, fingerprint, &data);
        if (!ref.head.slot || data.type == 0)
            return;
        cells = data.type == RATEMAP_RECORD_OVERRIDE ? min_u64(data.cells, CELLS_MAX) : 0;
    } while (cells > 0 && !copy_override_cells(saver, &ref, &data));

    const struct record_body *body = &ref.table->bodies[record_number(&ref)];
    add(saver, place, ref.link.slot, &ref.link.seen, sizeof ref.link.seen);
    add(saver, place, ref.head.slot, &ref.head.seen, sizeof ref.head.seen);
    add(saver, place, body, &data, sizeof data);
    if (head_kind(ref.head.seen) != HEAD_IDLE)
        add(saver, place, body + 1, saver->cells, cells * sizeof(uint64_t));
}

static void save_records(struct saver *saver, const struct extension *extension)
{
    const struct record_table *table = &saver->region_view->records.current;
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; record_next(table, &at, &ref, &data);)
        save_record(saver, (struct place){table->header, extension->extent.offset},
                    fingerprint_of(ref.head.seen.tag));
}

/* An entry that is torn fails its checksum when it is loaded. */
static void save_denial_log(struct saver *saver, const struct extension *extension)
{
    struct denial_log log = saver->region_view->denial_log;

    for (uint64_t i = 0; i < log.entries; i++) {
        const struct denial_entry *entry = &log.area->entries[i];
        struct pair tally = pair_load(&entry->tally);
        uint64_t words[sizeof *entry / sizeof(uint64_t)] = {tally.tag, tally.state,
                                                            shared_load(&entry->checksum)};

        for (size_t k = 0; k < COUNT_OF(entry->words); k++)
            words[3 + k] = shared_load(&entry->words[k]);
        if (tally.state != 0)
            add(saver, (struct place){log.area, extension->extent.offset}, entry, words,
                sizeof words);
    }
}

/* Under the lock the tag no longer changes, so the pair cannot be torn. */
static void save_total(struct saver *saver, const struct fair_share_area *area,
                       const struct extension *extension)
{
    struct pair total = pair_load(&area->total);

    add(saver, (struct place){area, extension->extent.offset}, &area->total, &total, sizeof total);
}

/* Only the fields that describe the keys are kept: not the clock, the leader or the counters. */
static bool save_header_and_catalog(struct saver *saver, const struct region *region,
                                    ratemap_error *error)
{
    struct revision live = saver->region_view->revision;
    struct extent extent = {catalog_extent(live).offset, catalog_stored_bytes(live.catalog)};
    struct region_header header = {REGION_MAGIC, REGION_VERSION, .generation = live.generation};
    void *catalog = malloc(extent.bytes);
    bool ok = catalog ? file_read(region->fd, extent, catalog, region->name, error)
                      : fail_out_of_memory(error);

    memcpy(header.secret, region->secret, sizeof header.secret);
    header.secret_checksum = hash_checksum(header.secret, sizeof header.secret);
    if (ok) {
        snapshot_add(&saver->writer, (struct extent){0, sizeof header}, &header);
        snapshot_add(&saver->writer, extent, catalog);
    }
    free(catalog);
    return ok;
}

/* Each policy's time must not be earlier than any of its keys, so it is read last. */
static void save_parts(struct saver *saver)
{
    const struct region_view *region_view = saver->region_view;
    const struct catalog *catalog = region_view->revision.catalog;

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct view *view = view_local(&region_view->views[i]);

        save_table(saver, view, catalog->entries[i].table.offset);
        if (view->policy.algorithm == ALGORITHM_fair_rate)
            save_total(saver, view->fair.area,
                       extension_find(catalog, EXTENSION_FAIR_SHARE, &catalog->entries[i], 0));
    }
    if (region_view->records.current.header)
        save_records(saver, extension_find(catalog, EXTENSION_RECORDS, NULL, 0));
    if (region_view->denial_log.area)
        save_denial_log(saver, extension_find(catalog, EXTENSION_DENIAL_LOG, NULL, 0));

    for (uint64_t i = 0; i < catalog->count; i++) {
        const struct view *view = &region_view->views[i];
        uint64_t times[] = {0, policy_clock_latest(&view->policy_clock)};
        uint64_t has_credentials = shared_load(&view->block->has_credentials);
        struct place place = {view->block, catalog->entries[i].block_offset};

        add(saver, place, &view->block->times, times, sizeof times);
        add(saver, place, &view->block->has_credentials, &has_credentials, sizeof has_credentials);
    }
}

/* Whoever may use the region may have to load the snapshot. Only root can give a file away. */
static bool copy_permissions(const struct region *region, int fd)
{
    struct stat status;

    if (!region->is_named || fstat(region->fd, &status) != 0)
        return true;

    bool has_group =
        fchown(fd, status.st_uid, status.st_gid) == 0 || fchown(fd, NO_OWNER, status.st_gid) == 0;
    return fchmod(fd, status.st_mode & (has_group ? 0666 : 0600)) == 0;
}

static bool write_file(const struct locked_map *locked, int fd, const char *path,
                       ratemap_error *error)
{
    const struct region *region = &locked->map->region;
    struct saver *saver = aligned_alloc(alignof(struct saver), sizeof *saver);

    if (!saver)
        return fail_out_of_memory(error);
    saver->region_view = locked->region_view;
    snapshot_begin(
        &saver->writer, fd,
        (struct snapshot_header){.region_bytes = revision_end(locked->region_view->revision),
                                 .saved_ns = records_now(locked->region_view)});

    bool ok = save_header_and_catalog(saver, region, error);
    save_parts(saver);
    ok = ok && ((snapshot_end(&saver->writer) && copy_permissions(region, fd) && fsync(fd) == 0) ||
                fail_errno(error, "write snapshot", path));
    free(saver);

    /* Only destroying the region can change the generation, and the copy may then be empty. */
    return ok &&
           (records_are_current(&locked->region_view->records) || map_refresh(locked->map, error));
}

/* An empty file has nothing to lose. */
static bool check_replaceable(const char *path, ratemap_error *error)
{
    struct snapshot old;
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
        return true;
    if (!snapshot_open(&old, path, error))
        return false;
    snapshot_close(&old);
    return true;
}

static bool flush_directory(const char *path)
{
    int fd = open(file_directory(path).path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd < 0 || fsync(fd) == 0 || errno == EINVAL;

    if (fd >= 0)
        close(fd);
    return ok;
}

/* The temporary file has a fixed name, so the next save removes one that a crash has left. */
static bool replace_file(const struct locked_map *locked, const char *path, ratemap_error *error)
{
    char target[PATH_MAX], temporary[PATH_MAX + sizeof ".partial"];

    if (!realpath(path, target))
        snprintf(target, sizeof target, "%s", path);
    snprintf(temporary, sizeof temporary, "%s.partial", target);
    unlink(temporary);

    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "write snapshot", path);

    bool ok = write_file(locked, fd, path, error);
    close(fd);
    ok = ok &&
         ((rename(temporary, target) == 0 && realpath(path, target) && flush_directory(target)) ||
          fail_errno(error, "write snapshot", path));
    if (!ok)
        unlink(temporary);
    return ok;
}

int ratemap_save(ratemap *map, const char *path, ratemap_error *error)
{
    struct locked_map locked;
    ratemap_error ignored;

    error = error ? error : &ignored;
    path = path ? path : ratemap_snapshot_path(map);
    if (!map_has_region(map, error))
        return error->code;
    if (!path || !path[0]) {
        fail(error, RATEMAP_ERR_ARGUMENT,
             "there is no file to save to; give one, or set snapshot = PATH under [ratemap]");
        return error->code;
    }
    if (!check_replaceable(path, error) || !map_lock(map, RECONFIGURE_TIMEOUT_NS, &locked, error))
        return error->code;
    if (records_sweep(locked.region_view, error) && replace_file(&locked, path, error))
        *error = (ratemap_error){0};
    map_unlock(&locked);
    return error->code;
}
