/* Files that are not regions, and regions that are truncated or corrupt. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/named_region.h"

SUITE(region_damage);

Test(region_damage, a_foreign_file_is_never_overwritten_or_removed)
{
    const char *paths[] = {write_file("notes", "my notes\n", 9), write_file("empty", "", 0),
                           scratch_path("link"), scratch_path("pipe"), scratch_path("folder")};
    const char *messages[] = {"is not a ratemap region", "is empty", "symbolic link",
                              "special file", "directory"};
    struct stat status;

    cr_assert(symlink(exhausted_region(), paths[2]) == 0 && mkfifo(paths[3], 0600) == 0 &&
              mkdir(paths[4], 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        expect_refused(paths[i], POLICY, RATEMAP_ERR_DAMAGED, messages[i]);
        cr_expect_eq(destroy(paths[i]), RATEMAP_ERR_DAMAGED);
        cr_expect_eq(lstat(paths[i], &status), 0);
    }
}

Test(region_damage, a_truncated_region_is_refused_and_can_be_destroyed)
{
    static const off_t lengths[] = {28672, 8192, 4096, 100, 8};
    const char *path = exhausted_region();

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        cr_assert_eq(truncate(path, lengths[i]), 0);
        expect_refused(path, POLICY, RATEMAP_ERR_DAMAGED, "is truncated");
    }
    cr_expect_eq(destroy(path), RATEMAP_OK);
}

Test(region_damage, a_newer_format_is_refused)
{
    const char *path = exhausted_region();

    overwrite(path, offsetof(struct region_header, version), &(uint32_t){REGION_VERSION + 1}, 4);
    expect_refused(path, POLICY, RATEMAP_ERR_VERSION, "upgrade ratemap");
    cr_expect_eq(destroy(path), RATEMAP_ERR_VERSION);
}

Test(region_damage, a_damaged_catalog_is_refused)
{
    const char *path = exhausted_region();
    size_t entry =
        shared_load(&open_text("%s", region_text(path, POLICY).text)->region.header->generation) +
        sizeof(struct catalog);

    overwrite(path, entry + offsetof(struct catalog_entry, table.groups), "\xff\xff", 2);
    expect_refused(path, POLICY, RATEMAP_ERR_DAMAGED, "damaged catalog");
    overwrite(path, offsetof(struct region_header, generation), &(uint64_t){UINT64_MAX - 63}, 8);
    expect_refused(path, POLICY, RATEMAP_ERR_DAMAGED, "out of bounds");
}

Test(region_damage, a_catalog_with_a_good_checksum_is_still_not_trusted)
{
    const char *path = exhausted_region();
    const struct region *region = &open_text("%s", region_text(path, POLICY).text)->region;
    struct revision live;
    ratemap_error error;

    cr_assert(region_load(region, &live, &error));
    struct catalog_entry *entry = live.catalog->entries, good = *entry, bad[8];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = good;
    bad[0].table.keys = 0;
    bad[1].table.limit.period_ns = 0;
    bad[2].table.groups = 1000;
    bad[3].table.cells_per_slot = 1;
    bad[4].block_offset = 0;
    bad[5].sharing.lease = LEASE_AUTO;
    bad[6].name[0] = '"';
    bad[7].table.offset = good.block_offset;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        *entry = bad[i];
        cr_assert(catalog_store(region->fd, live, path, &error));
        expect_refused(path, POLICY, RATEMAP_ERR_DAMAGED, "damaged catalog");
    }
    free(live.catalog);
}

struct toggler {
    struct region_header header;
    uint64_t good_generation;
    shared_word is_done;
};

static void *toggle_generation(void *argument)
{
    struct toggler *toggler = argument;

    while (!shared_load(&toggler->is_done)) {
        shared_store(&toggler->header.generation, toggler->good_generation + 2);
        shared_store(&toggler->header.generation, toggler->good_generation);
    }
    return NULL;
}

Test(region_damage, a_catalog_that_is_replaced_while_it_is_read_leaves_no_error_behind)
{
    const struct region *region = &open_text(POLICY)->region;
    struct toggler toggler = {.good_generation = shared_load(&region->header->generation)};
    pthread_t thread;
    int stale = 0;

    cr_assert_eq(pthread_create(&thread, NULL, toggle_generation, &toggler), 0);
    for (int loads = 0; loads < 20000;) {
        ratemap_error error = {0};
        struct revision live;

        if (catalog_load(&toggler.header, region->fd, "", &live, &error)) {
            free(live.catalog);
            stale += error.code != 0;
            loads++;
        }
    }
    shared_store(&toggler.is_done, 1);
    pthread_join(thread, NULL);
    cr_expect_eq(stale, 0);
}

Test(region_damage, corrupt_slots_cause_no_error_and_no_crash)
{
    uint64_t seed = 0;
    int errors = 0;

    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 5, "1ms", "keys = 1");

        for (int64_t round = 0; round < 100000; round++) {
            if (round % 200 == 199)
                apply_policy(policy, "%skeys = 1",
                             algorithm_settings(algorithm, 4 + (int)(round / 200 % 3), "1ms").text);

            const struct table *table = &policy->view->table;
            uint64_t *words = (uint64_t *)table->slots;
            uint64_t word_count = table_bytes(table->groups, table->cells_per_slot) / sizeof *words;
            ratemap_decision decision;
            words[random_below(&seed, word_count)] =
                random_below(&seed, UINT64_MAX) >> random_below(&seed, 2) * random_below(&seed, 64);
            errors += check_number(policy, random_below(&seed, 20), round * 999, &decision) < 0;
            if (round % 3 == 0)
                errors += ratemap_release(policy, decision.permit) < 0;
            if (round % 7 == 0)
                errors += (round % 2 ? ratemap_charge_at : ratemap_refund_at)(policy, "key", 3, 9,
                                                                              0, &decision) < 0;
        }
    }
    cr_expect_eq(errors, 0);
}

static int64_t print_with_no_streams(void *text, int index)
{
    (void)index;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    ratemap *map = ratemap_open_text(text, NULL);
    return map && write(STDIN_FILENO, "oops", 4) < 0 && write(STDOUT_FILENO, "oops", 4) < 0;
}

Test(region_damage, a_write_to_a_closed_standard_stream_cannot_reach_the_region)
{
    struct text text = region_text(scratch_path("region"), POLICY);
    cr_expect_eq(in_child(print_with_no_streams, text.text), 1);
}
