/* Opening, sharing and destroying regions. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/named_region.h"

SUITE(region);

Test(region, state_outlives_its_processes)
{
    cr_expect_eq(open_and_check(region_text(exhausted_region(), POLICY).text), RATEMAP_DENIED);
}

Test(region, a_name_is_a_file_in_shared_memory)
{
    char name[32], path[64];

    snprintf(name, sizeof name, "test-%d", getpid());
    snprintf(path, sizeof path, "/dev/shm/ratemap.%s", name);
    cr_expect_str_eq(ratemap_region_path(open_text("%s", region_text(name, POLICY).text)), path);
    cr_expect_eq(unlink(path), 0);
}

Test(region, each_region_has_its_own_hash_secret)
{
    cr_expect_neq(memcmp(open_text(POLICY)->region.secret, open_text(POLICY)->region.secret,
                         HASH_SECRET_BYTES),
                  0);
}

Test(region, opening_adds_and_changes_policies_but_removes_none)
{
    const char *path = exhausted_region();

    cr_expect_eq(open_and_check(region_text(path, "[policy p]\nlimit = 4/d").text), RATEMAP_OK);
    cr_expect_eq(open_and_check(region_text(path, "[policy p]\nlimit = 4/d").text), RATEMAP_DENIED);

    ratemap *map = open_text("%s", region_text(path, "[policy q]\nlimit = 1/s").text);
    cr_expect_not_null(ratemap_find(map, "q"));
    cr_expect_eq(ratemap_peek(ratemap_find(map, "p"), "key", 3, 1, NULL), RATEMAP_DENIED);
    cr_expect(ratemap_differs(map));
}

Test(region, racing_openers_with_a_new_limit_keep_the_counts)
{
    const char *path = exhausted_region();

    for (int limit = 5; limit < 45; limit += 2) {
        char policy[64];
        snprintf(policy, sizeof policy, "[policy p]\nlimit = %d/366d\nkeys = 100", limit);
        struct text text = region_text(path, policy);
        cr_expect_eq(race(limit % 4 == 1 ? THREADS : PROCESSES, open_and_check_racer, text.text),
                     2);
    }
}

Test(region, attach_only_and_keep_live_change_no_policy)
{
    static const uint64_t flags[] = {RATEMAP_OPEN_ATTACH_ONLY, RATEMAP_OPEN_KEEP_LIVE};
    struct text text =
        region_text(exhausted_region(), "[policy p]\nlimit = 9/d\n[policy q]\nlimit = 1/s");

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        ratemap_options options = {sizeof options, NULL, text.text, flags[i]};
        ratemap *map = ratemap_open_with(&options, NULL);

        cr_expect(ratemap_differs(map) && !ratemap_find(map, "q"));
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL), RATEMAP_DENIED);
        ratemap_close(map);
    }
}

Test(region, order_and_spelling_make_no_difference)
{
    const char *path = scratch_path("region");
    ratemap *first = open_text("%s", region_text(path, POLICY "[policy q]\nlimit = 9/s").text);
    uint64_t generation = shared_load(&first->region.header->generation);
    struct text text =
        region_text(path, "[policy q]\nlimit=9r/s\n[policy p]\nkeys=0.1k\nlimit=3 per 24h");

    cr_expect(!ratemap_differs(open_text("%s", text.text)));
    cr_expect_eq(ratemap_apply_text(first, text.text, NULL), RATEMAP_OK);
    cr_expect_eq(shared_load(&first->region.header->generation), generation);
}

Test(region, users_of_a_destroyed_region_get_an_error)
{
    const char *path = exhausted_region();
    ratemap_policy *policy = ratemap_find(open_text("%s", region_text(path, POLICY).text), "p");

    cr_expect_eq(destroy(path), RATEMAP_OK);
    cr_expect_eq(destroy(path), RATEMAP_ERR_NO_REGION);
    cr_expect_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_OK);
    cr_expect_eq(ratemap_check(policy, "key", 3, 1, NULL), RATEMAP_ERR_DESTROYED);
}

Test(region, the_next_opener_finishes_an_interrupted_destroy)
{
    const char *path = exhausted_region();
    struct text text = region_text(path, POLICY);

    overwrite(path, offsetof(struct region_header, generation), &(uint64_t){0}, 8);
    cr_expect_eq(race(PROCESSES, open_and_check_racer, text.text), 3);
}

Test(region, the_open_flags_decide_whether_a_region_is_created)
{
    struct text text = region_text(scratch_path("region"), POLICY);
    ratemap_options options = {sizeof options, NULL, text.text, RATEMAP_OPEN_ATTACH_ONLY};
    ratemap_error error;

    cr_expect(!ratemap_open_with(&options, &error) && error.code == RATEMAP_ERR_NO_REGION);
    for (int is_private = 0; is_private <= 1; is_private++) {
        options.flags = is_private ? RATEMAP_OPEN_PRIVATE : RATEMAP_OPEN_VALIDATE_ONLY;
        ratemap *map = ratemap_open_with(&options, &error);
        cr_expect_eq(ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL),
                     is_private ? RATEMAP_OK : RATEMAP_ERR_NO_REGION);
        ratemap_close(map);
    }
    cr_expect_eq(files_in_scratch(), 0);
}

Test(region, options_from_a_newer_header_work_while_the_new_ones_are_unset)
{
    struct {
        ratemap_options known;
        uint64_t newer;
    } options = {{sizeof options, NULL, POLICY, 0}, 0};
    ratemap_error error;

    ratemap *map = ratemap_open_with(&options.known, &error);
    cr_expect_not_null(map);
    ratemap_close(map);
    options.newer = 1;
    cr_expect(!ratemap_open_with(&options.known, &error) && error.code == RATEMAP_ERR_ARGUMENT);
    options.known.size = 0;
    cr_expect(!ratemap_open_with(&options.known, &error) && error.code == RATEMAP_ERR_ARGUMENT);
    cr_expect(!ratemap_open(NULL, &error) && error.code == RATEMAP_ERR_ARGUMENT);
}
