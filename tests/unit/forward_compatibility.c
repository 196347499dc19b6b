/* Callers built with a newer header, and regions that a newer library has modified. */
#include <stdlib.h>

#include "base/sized_struct.h"
#include "handle/map.h"
#include "support/named_region.h"
#include "support/records.h"

SUITE(forward_compatibility);

#define ROUTED POLICY "[http]\ntrusted_proxies = ::1\n[route r]\nmatch = /a\napply = p\ncost = 0\n"

/* Large enough for any struct that starts with its size, plus fields from a later release. */
union sized {
    size_t size;
    ratemap_options options;
    ratemap_apply_options apply_options;
    ratemap_sync_options sync_options;
    ratemap_http_request request;
    ratemap_stats stats;
    ratemap_sync_stats sync_stats;
    ratemap_policy_info policy_info;
    ratemap_route_info route_info;
    ratemap_record record;
    ratemap_query query;
    ratemap_key_info key_info;
    ratemap_record_stats record_stats;
    unsigned char bytes[2 * SIZED_BYTES_MAX];
};

static int open_with(ratemap *map, union sized *sized)
{
    ratemap_error error;

    (void)map;
    sized->options.policy_text = ROUTED;
    ratemap_close(ratemap_open_with(&sized->options, &error));
    return error.code;
}

static int apply_with(ratemap *map, union sized *sized)
{
    sized->apply_options.policy_text = ROUTED;
    return ratemap_apply_with(map, &sized->apply_options, NULL);
}

static int start_syncer(ratemap *map, union sized *sized)
{
    return ratemap_sync_start(map, &sized->sync_options, NULL);
}

static int check_route(ratemap *map, union sized *sized)
{
    static ratemap_match match;

    sized->request.target = (ratemap_text){"/a", 2};
    int status = ratemap_route_match(map, &sized->request, &match);
    return status == RATEMAP_OK ? ratemap_route_check(&match, NULL, NULL) : status;
}

static int build_key(ratemap *map, union sized *sized)
{
    char key[RATEMAP_KEY_MAX];
    int length = ratemap_http_key(map, &sized->request, (ratemap_text){"k", 1}, key);

    return length < 0 ? length : RATEMAP_OK;
}

static int read_stats(ratemap *map, union sized *sized)
{
    return ratemap_policy_stats(ratemap_find(map, "p"), &sized->stats);
}

static int read_sync_stats(ratemap *map, union sized *sized)
{
    return ratemap_region_sync_stats(map, &sized->sync_stats);
}

static int describe_policy(ratemap *map, union sized *sized)
{
    return ratemap_policy_describe(ratemap_find(map, "p"), &sized->policy_info);
}

static int describe_route(ratemap *map, union sized *sized)
{
    return ratemap_route_describe(ratemap_route_at(map, 0), &sized->route_info);
}

static int set_record(ratemap *map, union sized *sized)
{
    sized->record.type = RATEMAP_RECORD_BAN;
    sized->record.key = text_of("192.0.2.7");
    return ratemap_record_set(map, &sized->record, NULL);
}

static void ignore_denial(const ratemap_denial *denial, void *context)
{
    (void)denial;
    (void)context;
}

static int list_denials(ratemap *map, union sized *sized)
{
    return ratemap_denial_list(map, &sized->query, ignore_denial, NULL);
}

static int describe_key(ratemap *map, union sized *sized)
{
    return ratemap_key_describe(ratemap_find(map, "p"), "k", 1, &sized->key_info);
}

static int read_record_stats(ratemap *map, union sized *sized)
{
    return ratemap_region_record_stats(map, &sized->record_stats);
}

/* `first_size` is the size in its first release. It is a literal, so it stays as that grows. */
static const struct sized_call {
    int (*call)(ratemap *, union sized *);
    size_t first_size;
    size_t size;
    bool is_output;
} sized_calls[] = {
    {open_with, 32, sizeof(ratemap_options), false},
    {apply_with, 48, sizeof(ratemap_apply_options), false},
    {check_route, 96, sizeof(ratemap_http_request), false},
    {build_key, 96, sizeof(ratemap_http_request), false},
    {read_stats, 336, sizeof(ratemap_stats), true},
    {read_sync_stats, 240, sizeof(ratemap_sync_stats), true},
    {describe_policy, 656, sizeof(ratemap_policy_info), true},
    {describe_route, 544, sizeof(ratemap_route_info), true},
    {set_record, 96, sizeof(ratemap_record), false},
    {list_denials, 48, sizeof(ratemap_query), false},
    {describe_key, 408, sizeof(ratemap_key_info), true},
    {read_record_stats, 64, sizeof(ratemap_record_stats), true},
    {start_syncer, 32, sizeof(ratemap_sync_options), false},
};

/* A build without Redis always refuses the last call, so that one is skipped. */
#define SIZED_CALLS_END (sized_calls + COUNT_OF(sized_calls) - !key_digest_is_available)

static int call_with_size(const struct sized_call *entry, ratemap *map, size_t size)
{
    union sized sized = {.bytes = {0}};

    sized.size = size;
    return entry->call(map, &sized);
}

Test(forward_compatibility, a_size_below_that_of_the_first_release_or_above_the_maximum_is_refused)
{
    ratemap *map = open_text(ROUTED);

    for (const struct sized_call *entry = sized_calls; entry < SIZED_CALLS_END; entry++) {
        cr_expect_eq(call_with_size(entry, map, entry->first_size), RATEMAP_OK, "%td",
                     entry - sized_calls);
        cr_expect_eq(call_with_size(entry, map, SIZED_BYTES_MAX), RATEMAP_OK, "%td",
                     entry - sized_calls);

        const size_t wrong[] = {0, entry->first_size - 1, SIZED_BYTES_MAX + 1, SIZE_MAX};
        for (size_t i = 0; i < COUNT_OF(wrong); i++)
            cr_expect_eq(call_with_size(entry, map, wrong[i]), RATEMAP_ERR_ARGUMENT,
                         "%td, size %zu", entry - sized_calls, wrong[i]);
    }
}

Test(forward_compatibility, an_unknown_field_is_refused_in_an_input_and_untouched_in_an_output)
{
    ratemap *map = open_text(ROUTED);

    for (const struct sized_call *entry = sized_calls; entry < SIZED_CALLS_END; entry++) {
        for (size_t at = entry->size; at < entry->size + 8; at++) {
            union sized sized = {.bytes = {0}};

            sized.size = entry->size + 8;
            sized.bytes[at] = 7;
            cr_expect_eq(entry->call(map, &sized),
                         entry->is_output ? RATEMAP_OK : RATEMAP_ERR_ARGUMENT, "%td",
                         entry - sized_calls);
            cr_expect_eq(sized.bytes[at], 7);
            cr_expect_eq(sized.size, entry->is_output ? entry->size : entry->size + 8);
        }
    }
}

Test(forward_compatibility, an_unknown_flag_is_refused)
{
    ratemap *map = open_text(ROUTED);

    cr_expect_eq(open_with(map, &(union sized){.options = {sizeof(ratemap_options), .flags = 32}}),
                 RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(apply_with(map, &(union sized){.apply_options = {sizeof(ratemap_apply_options),
                                                                  .flags = 2}}),
                 RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(start_syncer(map, &(union sized){.sync_options = {sizeof(ratemap_sync_options),
                                                                   .flags = 2}}),
                 key_digest_is_available ? RATEMAP_ERR_ARGUMENT : RATEMAP_ERR_UNSUPPORTED);
    cr_expect_eq(
        check_route(map, &(union sized){.request = {sizeof(ratemap_http_request), .flags = 4}}),
        RATEMAP_ERR_ARGUMENT);
}

Test(forward_compatibility, an_unknown_request_flag_is_refused_even_if_no_route_matches)
{
    static ratemap_match match;
    ratemap *map = open_text(ROUTED);

    for (unsigned bit = 0; bit < 32; bit++) {
        union sized sized = {
            .request = {sizeof(ratemap_http_request), .target = {"/b", 2}, .flags = 1U << bit}};
        bool is_known =
            sized.request.flags & (RATEMAP_AT | RATEMAP_NOWAIT | RATEMAP_JOINED_HEADERS |
                                   RATEMAP_BODY_ON_DEMAND | RATEMAP_SEES_RESPONSE | RATEMAP_OWNED);
        int expected = is_known ? RATEMAP_OK : RATEMAP_ERR_ARGUMENT;

        cr_expect_eq(ratemap_route_match(map, &sized.request, &match), expected, "bit %u", bit);
        cr_expect_null(match.route);
        cr_expect_eq(build_key(map, &sized), expected, "bit %u", bit);
    }
}

#define IN_ENTRY(field) (sizeof(struct catalog) + offsetof(struct catalog_entry, field))
#define IN_ROUTE(field)                                                                            \
    (sizeof(struct catalog) + sizeof(struct catalog_entry) + offsetof(struct catalog_route, field))
#define IN_TEXT(at) (IN_ROUTE(name) + sizeof(struct catalog_route) + (at))

/* Each row sets one byte of ROUTED's catalog to a value that this release does not know. */
static const struct {
    size_t offset;
    uint8_t value;
} unknown_values[] = {
    {offsetof(struct catalog, headers), COUNT_OF(header_set_names)},
    {offsetof(struct catalog, clock), COUNT_OF(clock_choice_names)},
    {offsetof(struct catalog, reserved[0]), 1},
    {offsetof(struct catalog, reserved[6]), 1},
    {offsetof(struct catalog, needs_extensions), 2},
    {IN_ENTRY(when_full), COUNT_OF(when_full_names)},
    {IN_ENTRY(flags), 4},
    {IN_ENTRY(flags) + 3, 0x80},
    {IN_ENTRY(sharing.lease), COUNT_OF(lease_names)},
    {IN_ENTRY(sharing.fallback), COUNT_OF(fallback_names)},
    {IN_ENTRY(reserved[0]), 1},
    {IN_ENTRY(reserved[2]), 1},
    {IN_ENTRY(table.algorithm), ALGORITHM_COUNT},
    {IN_ENTRY(leases.algorithm), ALGORITHM_COUNT},
    {IN_ROUTE(is_descriptor), 2},
    {IN_TEXT(0), 'x'},            /* the proxy x:1 */
    {IN_TEXT(sizeof "::1"), 'c'}, /* the key `catch` */
};

Test(forward_compatibility, a_catalog_with_an_unknown_value_needs_an_upgrade_and_is_not_modified)
{
    const char *path = scratch_path("region");
    const struct region *region = &open_text("%s", region_text(path, ROUTED).text)->region;
    struct revision live;
    ratemap_error error;

    cr_assert(region_load(region, &live, &error));
    for (size_t i = 0; i < COUNT_OF(unknown_values); i++) {
        uint8_t *byte = (uint8_t *)live.catalog + unknown_values[i].offset, known = *byte;

        *byte = unknown_values[i].value;
        cr_assert(catalog_store(region->fd, live, path, &error));
        expect_refused(path, ROUTED, RATEMAP_ERR_VERSION, "upgrade ratemap");
        *byte = known;
    }
    cr_expect_eq(destroy(path), RATEMAP_OK);
    free(live.catalog);
}

Test(forward_compatibility, checks_fail_while_the_live_catalog_is_from_a_newer_release)
{
    ratemap *map = open_text(POLICY);
    ratemap_policy *policy = ratemap_find(map, "p");
    struct revision live;
    ratemap_error error;

    cr_assert_eq(ratemap_check(policy, "key", 3, 2, NULL), RATEMAP_OK);
    cr_assert(region_load(&map->region, &live, &error));
    for (int step = 0; step < 2; step++) {
        live.generation = revision_end(live);
        live.catalog->entries[0].flags ^= 4;
        cr_assert(space_reserve(map->region.fd, catalog_extent(live), "", &error) &&
                  catalog_store(map->region.fd, live, "", &error));
        shared_store(&map->region.header->generation, live.generation);
        cr_expect_eq(ratemap_check(policy, "key", 3, 2, NULL),
                     step == 0 ? RATEMAP_ERR_VERSION : RATEMAP_DENIED);
    }
    free(live.catalog);
}

/* Publishes the live catalog again, with an extension that this release does not know. */
static void add_unknown_extension(ratemap *map, uint16_t flags)
{
    struct extension header = {.type = 999, .flags = flags, .feature = "quantum limits"};
    struct revision live;
    ratemap_error error;

    cr_assert(region_load(&map->region, &live, &error));
    live.generation = revision_end(live);
    live.catalog = extension_add(live.catalog, header, "payload", 8);
    cr_assert(space_reserve(map->region.fd, catalog_extent(live), "", &error) &&
              catalog_store(map->region.fd, live, "", &error));
    shared_store(&map->region.header->generation, live.generation);
    free(live.catalog);
}

Test(forward_compatibility, an_unknown_extension_gives_a_warning_and_prevents_changes_but_no_check)
{
    struct text text = region_text(scratch_path("region"), POLICY);
    ratemap_error error;

    add_unknown_extension(open_text("%s", text.text), 0);

    ratemap *map = open_text("%s", text.text);
    cr_expect(strstr(ratemap_warning_at(map, 0), "quantum limits"));
    cr_expect_eq(admitted_of(ratemap_find(map, "p"), "key", 5), 3);
    cr_expect_eq(ratemap_record_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "::1"), &error),
                 RATEMAP_ERR_VERSION);
    cr_expect(strstr(error.message, "quantum limits"), "%s", error.message);
    text = region_text(scratch_path("region"), "[policy p]\nlimit = 9/d");
    cr_expect_eq(ratemap_apply_text(map, text.text, NULL), RATEMAP_ERR_VERSION);
}

Test(forward_compatibility, an_unknown_extension_that_is_optional_prevents_nothing)
{
    ratemap_policy *policy = ratemap_find(open_text(POLICY), "p");

    add_unknown_extension(policy->map, EXTENSION_OPTIONAL);
    override(policy, "key", "5/d");
    apply_policy(policy, "limit = 4/d");
    cr_expect_eq(admitted_of(policy, "key", 9), 5);
}

Test(forward_compatibility, only_a_feature_that_changes_decisions_locks_out_the_first_release)
{
    static const char *const features[] = {"limit = 3/month", "limit = 3/d\nban = 1h"};
    ratemap_policy *plain = open_policy("limit = 3/d");

    cr_expect_eq(plain->map->region_view->revision.catalog->needs_extensions, 0);
    override(plain, "key", "5/d");
    cr_expect_eq(plain->map->region_view->revision.catalog->needs_extensions, 1);
    for (size_t i = 0; i < COUNT_OF(features); i++)
        cr_expect(
            open_policy("%s", features[i])->map->region_view->revision.catalog->needs_extensions);
}
