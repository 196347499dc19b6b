/* Callers that were built with a later header, and regions that a later library has changed. */
#include <stdlib.h>

#include "base/sized_struct.h"
#include "handle/map.h"
#include "support/named_region.h"

SUITE(other_releases);

#define ROUTED POLICY "[http]\ntrusted_proxies = ::1\n[route r]\nmatch = /a\napply = p\ncost = 0\n"

/* Room for any struct that starts with its size, and for fields after it. */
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

static int make_key(ratemap *map, union sized *sized)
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

/* The first sizes are numbers, so that they stay as they are when a struct grows. */
static const struct use {
    int (*call)(ratemap *, union sized *);
    size_t first_size;
    size_t size;
    bool is_filled;
} uses[] = {
    {open_with, 32, sizeof(ratemap_options), false},
    {apply_with, 48, sizeof(ratemap_apply_options), false},
    {check_route, 96, sizeof(ratemap_http_request), false},
    {make_key, 96, sizeof(ratemap_http_request), false},
    {read_stats, 336, sizeof(ratemap_stats), true},
    {read_sync_stats, 240, sizeof(ratemap_sync_stats), true},
    {describe_policy, 656, sizeof(ratemap_policy_info), true},
    {describe_route, 544, sizeof(ratemap_route_info), true},
    {start_syncer, 32, sizeof(ratemap_sync_options), false},
};

/* A build without Redis refuses the last, whatever its options. */
#define USES_END (uses + COUNT_OF(uses) - !key_digest_is_available)

static int call_with_size(const struct use *use, ratemap *map, size_t size)
{
    union sized sized = {.bytes = {0}};

    sized.size = size;
    return use->call(map, &sized);
}

Test(other_releases, a_size_below_the_first_releases_or_beyond_reason_is_refused)
{
    ratemap *map = open_text(ROUTED);

    for (const struct use *use = uses; use < USES_END; use++) {
        cr_expect_eq(call_with_size(use, map, use->first_size), RATEMAP_OK, "%td", use - uses);
        cr_expect_eq(call_with_size(use, map, SIZED_BYTES_MAX), RATEMAP_OK, "%td", use - uses);

        const size_t wrong[] = {0, use->first_size - 1, SIZED_BYTES_MAX + 1, SIZE_MAX};
        for (size_t i = 0; i < COUNT_OF(wrong); i++)
            cr_expect_eq(call_with_size(use, map, wrong[i]), RATEMAP_ERR_ARGUMENT, "%td, size %zu",
                         use - uses, wrong[i]);
    }
}

Test(other_releases, an_unknown_field_is_refused_if_it_is_read_and_left_alone_if_it_is_filled)
{
    ratemap *map = open_text(ROUTED);

    for (const struct use *use = uses; use < USES_END; use++) {
        for (size_t at = use->size; at < use->size + 8; at++) {
            union sized sized = {.bytes = {0}};

            sized.size = use->size + 8;
            sized.bytes[at] = 7;
            cr_expect_eq(use->call(map, &sized), use->is_filled ? RATEMAP_OK : RATEMAP_ERR_ARGUMENT,
                         "%td", use - uses);
            cr_expect_eq(sized.bytes[at], 7);
            cr_expect_eq(sized.size, use->is_filled ? use->size : use->size + 8);
        }
    }
}

Test(other_releases, an_unknown_flag_is_refused)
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

Test(other_releases, a_requests_unknown_flag_is_refused_though_no_policy_would_see_it)
{
    static ratemap_match match;
    ratemap *map = open_text(ROUTED);

    for (unsigned bit = 0; bit < 32; bit++) {
        union sized sized = {
            .request = {sizeof(ratemap_http_request), .target = {"/b", 2}, .flags = 1U << bit}};
        bool is_known = sized.request.flags & (RATEMAP_AT | RATEMAP_NOWAIT);
        int expected = is_known ? RATEMAP_OK : RATEMAP_ERR_ARGUMENT;

        cr_expect_eq(ratemap_route_match(map, &sized.request, &match), expected, "bit %u", bit);
        cr_expect_null(match.route);
        cr_expect_eq(make_key(map, &sized), expected, "bit %u", bit);
    }
}

#define IN_ENTRY(field) (sizeof(struct catalog) + offsetof(struct catalog_entry, field))
#define IN_ROUTE(field)                                                                            \
    (sizeof(struct catalog) + sizeof(struct catalog_entry) + offsetof(struct catalog_route, field))
#define IN_TEXT(at) (IN_ROUTE(name) + sizeof(struct catalog_route) + (at))

/* Each is one byte of ROUTED's catalog. */
static const struct {
    size_t offset;
    uint8_t value;
} novelties[] = {
    {offsetof(struct catalog, headers), COUNT_OF(header_set_names)},
    {offsetof(struct catalog, clock), COUNT_OF(clock_choice_names)},
    {offsetof(struct catalog, reserved[0]), 1},
    {offsetof(struct catalog, reserved[7]), 1},
    {IN_ENTRY(when_full), COUNT_OF(when_full_names)},
    {IN_ENTRY(flags), 4},
    {IN_ENTRY(flags) + 3, 0x80},
    {IN_ENTRY(sharing.lease), COUNT_OF(lease_names)},
    {IN_ENTRY(sharing.fallback), COUNT_OF(fallback_names)},
    {IN_ENTRY(reserved[0]), 1},
    {IN_ENTRY(reserved[2]), 1},
    {IN_ENTRY(table.algorithm), ALGORITHM_COUNT},
    {IN_ENTRY(leases.algorithm), ALGORITHM_COUNT},
    {IN_ROUTE(reserved), 1},
    {IN_TEXT(0), 'x'},            /* the proxy x:1 */
    {IN_TEXT(sizeof "::1"), 'c'}, /* the key `catch` */
};

Test(other_releases, a_catalog_with_anything_unknown_asks_for_an_upgrade_and_is_left_as_it_is)
{
    const char *path = scratch_path("region");
    const struct region *region = &open_text("%s", named(path, ROUTED).text)->region;
    struct revision live;
    ratemap_error error;

    cr_assert(region_load(region, &live, &error));
    for (size_t i = 0; i < COUNT_OF(novelties); i++) {
        uint8_t *byte = (uint8_t *)live.catalog + novelties[i].offset, known = *byte;

        *byte = novelties[i].value;
        cr_assert(catalog_store(region->fd, live, path, &error));
        expect_refused(path, ROUTED, RATEMAP_ERR_VERSION, "upgrade ratemap");
        *byte = known;
    }
    cr_expect_eq(destroy(path), RATEMAP_OK);
    free(live.catalog);
}

Test(other_releases, a_running_check_that_meets_such_a_catalog_fails_until_it_is_replaced)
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
