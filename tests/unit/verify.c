/* ratemap_verify finds each kind of corruption, and reports none in a healthy region. */
#include <stdio.h>
#include <string.h>

#include "handle/map.h"
#include "support/named_region.h"
#include "support/records.h"

SUITE(verify);

static void list_fault(const ratemap_fault *fault, void *context)
{
    struct text *found = context;
    size_t used = strlen(found->text);

    snprintf(found->text + used, sizeof found->text - used, "%s %s %d;", fault->policy, fault->kind,
             (int)fault->count);
}

static void expect_faults(const ratemap_policy *policy, const char *expected)
{
    struct text found = {""};
    int status = ratemap_verify(policy->map, list_fault, &found, NULL);

    cr_expect_str_eq(found.text, expected);
    cr_expect_eq(status, *expected ? RATEMAP_ERR_DAMAGED : RATEMAP_OK);
}

static struct slot_ref charged_slot(ratemap_policy *policy)
{
    charge_at(policy, "key", 1, SECONDS(1));
    charge_at(policy, "key", 1, SECONDS(2));
    return table_find(&policy->view->table, fingerprint(policy, "key"));
}

static void put(struct shared_pair *slot, struct pair pair)
{
    cr_assert(cas128(slot, pair_load(slot), pair));
}

Test(verify, random_calls_leave_a_consistent_table)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 3, "s", "keys = 4");
        uint64_t seed = 0;
        int damaged = 0;

        for (int64_t now = 0; now < SECONDS(20); now += SECONDS(1) / 100) {
            char key[] = {(char)('A' + random_below(&seed, 1 + random_below(&seed, 50))), '\0'};
            uint64_t action = random_below(&seed, 40);

            if (action == 0)
                apply_policy(policy, "%skeys = 4",
                             algorithm_settings(algorithm, (int)random_below(&seed, 6), "s").text);
            else if (action == 1)
                ratemap_reset(policy, key, 1);
            else
                (action < 8 ? refund_at : action < 14 ? charge_at : check_at)(policy, key, 2, now);
            damaged += ratemap_verify(policy->map, NULL, NULL, NULL) != RATEMAP_OK;
        }
        cr_expect_eq(damaged, 0, "algorithm %zu", algorithm);
    }
}

Test(verify, it_finds_a_key_with_a_second_slot)
{
    ratemap_policy *policy = open_policy("limit = 3/d\nkeys = 1000");
    struct slot_ref place = charged_slot(policy);

    put(table_alternate_group(&policy->view->table, fingerprint_of(place.seen.tag)), place.seen);
    expect_faults(policy, "p duplicate-key 1;");
    put(place.slot + 1, place.seen);
    expect_faults(policy, "p duplicate-key 2;");
}

Test(verify, it_finds_a_key_outside_its_groups)
{
    ratemap_policy *policy = open_policy("limit = 3/d\nkeys = 1000");
    const struct table *table = &policy->view->table;
    struct slot_ref place = charged_slot(policy);
    struct shared_pair *group = table->slots;

    while (group == place.slot ||
           group == table_alternate_group(table, fingerprint_of(place.seen.tag)))
        group += GROUP_SLOTS;
    put(group, place.seen);
    expect_faults(policy, "p misplaced-key 1;");
}

Test(verify, it_finds_slots_with_invalid_values)
{
    ratemap_policy *policy = open_policy("limit = 3/d\nkeys = 1");
    struct shared_pair *slots = policy->view->table.slots;

    put(&slots[0], (struct pair){TAG_KIND, 0});
    put(&slots[1], (struct pair){SLOT_FROZEN, 0});
    put(&slots[2], (struct pair){SLOT_EMPTY, 1});
    put(&slots[3], (struct pair){TAG_FINGERPRINT | SLOT_EMPTY, 0});
    expect_faults(policy, "p slot 4;");
}

Test(verify, it_finds_inconsistent_log_entries_and_permits)
{
    static const size_t rows[] = {ALGORITHM_sliding_log, ALGORITHM_concurrency};

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ratemap_policy *policy = open_algorithm(rows[i], 5, "m", "keys = 1");
        struct slot_ref place = charged_slot(policy);
        shared_word *cell = view_record(policy->view, place).cells + i;
        uint64_t good = shared_load(cell);

        shared_store(cell, good | UINT64_C(1) << 60);
        expect_faults(policy, "p record 1;");
        shared_store(cell, good);
        expect_faults(policy, "");
    }
}

Test(verify, it_finds_a_time_that_is_ahead_of_the_clock)
{
    ratemap *map = open_text("%s", region_text(scratch_path("region"), POLICY).text);
    ratemap_policy *policy = ratemap_find(map, "p");

    check_at(policy, "key", 1, ratemap_now(map) + SECONDS(1));
    expect_faults(policy, "");
    shared_add(&policy->view->block->times.latest_given_ns, (uint64_t)DAYS(1));
    expect_faults(policy, "p time 1;");
}

Test(verify, it_finds_a_header_or_catalog_that_was_damaged_after_the_open)
{
    const char *path = exhausted_region();
    ratemap *map = open_text("%s", region_text(path, POLICY).text);
    uint8_t *header = (uint8_t *)map->region.header;
    const size_t offsets[] = {
        0, offsetof(struct region_header, version), offsetof(struct region_header, generation),
        offsetof(struct region_header, clock_offset), offsetof(struct region_header, secret) + 100};
    ratemap_error error;

    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        header[offsets[i]] ^= 2;
        cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_ERR_DAMAGED, "%zu", offsets[i]);
        header[offsets[i]] ^= 2;
        cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_OK);
    }
    overwrite(path, shared_load(&map->region.header->generation) + sizeof(struct catalog), "q", 1);
    cr_expect_eq(ratemap_verify(map, NULL, NULL, &error), RATEMAP_ERR_DAMAGED);
    cr_expect(strstr(error.message, "damaged catalog"));
}

Test(verify, it_needs_a_region)
{
    ratemap_options options = {sizeof options, NULL, POLICY, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap *map = ratemap_open_with(&options, NULL);

    cr_expect_eq(ratemap_verify(map, NULL, NULL, NULL), RATEMAP_ERR_NO_REGION);
    cr_expect_eq(ratemap_health(map, NULL), RATEMAP_ERR_NO_REGION);
    cr_expect_eq(ratemap_verify(NULL, NULL, NULL, NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(ratemap_health(NULL, NULL), RATEMAP_ERR_ARGUMENT);
    ratemap_close(map);
}

Test(verify, it_finds_a_record_that_checks_would_ignore)
{
    ratemap_policy *policy = open_policy("limit = 3/d");

    ban(policy->map, policy, "key");
    expect_faults(policy, "");

    struct filter filter = policy->map->region_view->records.current.filter;
    for (uint64_t i = 0; i < filter.count; i++)
        shared_store(&filter.words[i], 0);
    expect_faults(policy, "p per-key-record 1;");
}
