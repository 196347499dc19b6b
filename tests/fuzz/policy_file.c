/* Fuzzes the policy file parser. It either rejects the file with one printable line, or returns
 * valid policies that can be checked.
 */
#include "fuzz.h"
#include "handle/map.h"

#define SMALL_REGION_BYTES (1 << 20)

/* A pool cannot know when a permit will be released, so its retry time is only advice. */
static bool is_pool(const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    REQUIRE(ratemap_policy_describe(policy, &info) == RATEMAP_OK);
    return info.is_in_flight && strcmp(info.algorithm, "fair-share") == 0;
}

static void check_each(ratemap *map)
{
    ratemap_policy *policy;

    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++) {
        ratemap_decision all, more;

        REQUIRE(ratemap_peek_at(policy, "key", 3, 0, 0, &all) == RATEMAP_OK);
        REQUIRE(all.remaining == all.limit);
        REQUIRE(ratemap_check_at(policy, "key", 3, all.limit / 2, 0, &all) >= 0);
        REQUIRE(ratemap_check_at(policy, "key", 3, all.limit, 0, &more) >= 0);
        if (more.retry_after_ns > 0 && more.retry_after_ns < INT64_MAX / 2 && !is_pool(policy))
            REQUIRE(ratemap_check_at(policy, "key", 3, all.limit, more.retry_after_ns, NULL) ==
                    RATEMAP_OK);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scratch_file file = scratch_file_with(data, size);
    ratemap_options options = {sizeof options, file.path, NULL, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (!map) {
        REQUIRE(error.code == RATEMAP_ERR_CONFIG && strstr(error.message, file.path));
        REQUIRE(is_printable(error.message, strlen(error.message)));
        return 0;
    }
    for (size_t i = 0; i < map->config.warnings.count; i++) {
        const char *warning = ratemap_warning_at(map, i);

        REQUIRE(strstr(warning, file.path) && is_printable(warning, strlen(warning)));
    }
    for (size_t i = 0; i < map->config.policy_count; i++) {
        ratemap_policy_info info = {.size = sizeof info};

        REQUIRE(policy_is_valid(&map->config.policies[i]));
        REQUIRE(ratemap_policy_describe(ratemap_policy_at(map, i), &info) == RATEMAP_OK);
    }

    for (size_t i = 0, descriptors = 0; i < map->config.route_count; i++) {
        ratemap_route_info info = {.size = sizeof info};
        bool is_descriptor = map->config.routes[i].is_descriptor;
        const ratemap_route *route = is_descriptor
                                         ? ratemap_descriptor_section_at(map, descriptors++)
                                         : ratemap_route_at(map, i);

        REQUIRE(ratemap_route_describe(route, &info) == RATEMAP_OK);
        REQUIRE(is_printable(info.summary, strlen(info.summary)));
    }

    bool is_small = ratemap_region_bytes(map) <= SMALL_REGION_BYTES;
    ratemap_close(map);
    if (is_small) {
        options.flags = RATEMAP_OPEN_PRIVATE;
        map = ratemap_open_with(&options, NULL);
        REQUIRE(map);
        check_each(map);
        ratemap_close(map);
    }
    return 0;
}
