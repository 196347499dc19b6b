/* A policy file in any encoding is either refused in one printable line, or gives policies that a
 * region would accept and that can be checked.
 */
#include "fuzz.h"
#include "handle/map.h"

#define AFFORDABLE_BYTES (1 << 20)

static void check_each(ratemap *map)
{
    ratemap_policy *policy;

    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++) {
        ratemap_decision all, more;

        PROMISE(ratemap_peek_at(policy, "key", 3, 0, 0, &all) == RATEMAP_OK);
        PROMISE(all.remaining == all.limit);
        PROMISE(ratemap_check_at(policy, "key", 3, all.limit / 2, 0, &all) >= 0);
        PROMISE(ratemap_check_at(policy, "key", 3, all.limit, 0, &more) >= 0);
        if (more.retry_after_ns > 0 && more.retry_after_ns < INT64_MAX / 2)
            PROMISE(ratemap_check_at(policy, "key", 3, all.limit, more.retry_after_ns, NULL) ==
                    RATEMAP_OK);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scratch_file file = file_of(data, size);
    ratemap_options options = {sizeof options, file.path, NULL, RATEMAP_OPEN_VALIDATE_ONLY};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (!map) {
        PROMISE(error.code == RATEMAP_ERR_CONFIG && strstr(error.message, file.path));
        PROMISE(is_printable(error.message, strlen(error.message)));
        return 0;
    }
    for (size_t i = 0; i < map->config.policy_count; i++) {
        ratemap_policy_info info = {.size = sizeof info};

        PROMISE(policy_is_valid(&map->config.policies[i]));
        PROMISE(ratemap_policy_describe(ratemap_policy_at(map, i), &info) == RATEMAP_OK);
    }

    for (size_t i = 0; i < map->config.route_count; i++) {
        ratemap_route_info info = {.size = sizeof info};

        PROMISE(ratemap_route_describe(ratemap_route_at(map, i), &info) == RATEMAP_OK);
        PROMISE(is_printable(info.summary, strlen(info.summary)));
    }

    bool is_affordable = ratemap_region_bytes(map) <= AFFORDABLE_BYTES;
    ratemap_close(map);
    if (is_affordable) {
        options.flags = RATEMAP_OPEN_PRIVATE;
        map = ratemap_open_with(&options, NULL);
        PROMISE(map);
        check_each(map);
        ratemap_close(map);
    }
    return 0;
}
