/* Fuzzes the catalog reader. The input is XORed over the catalog of a reconfiguration in progress,
 * so small inputs are nearly valid. The checksum is recomputed so that the fields get validated.
 */
#include "admin/reconfigure.h"
#include "fuzz.h"
#include "region/catalog_publish.h"

#define POLICIES(count)                                                                            \
    "[policy a]\nlimit = " count "/s\nkeys = 1\n"                                                  \
    "[policy b]\nalgorithm = sliding-log\nlimit = " count "/s\nkeys = 1\n"                         \
    "[policy c]\nalgorithm = concurrency\nlimit = " count "\nkeys = 1\n"                           \
    "[http]\ntrusted_proxies = ::1\n[route r]\nmatch = /*\napply = a by path, b\ncost = " count    \
    "\n"                                                                                           \
    "[policy d]\nscope = cluster\nlimit = " count "/s\nkeys = 1\n[redis]\nurl = unix:///nowhere\n"

static void use(ratemap *map)
{
    static ratemap_match match;
    ratemap_policy *policy;

    if (ratemap_route_match(map, &(ratemap_http_request){.size = sizeof(ratemap_http_request)},
                            &match) == RATEMAP_OK)
        ratemap_route_check(&match, NULL, NULL);
    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++) {
        ratemap_header headers[RATEMAP_HEADERS_MAX];
        ratemap_decision decision;

        for (int round = 0; round < 3; round++)
            ratemap_check_at(policy, "key", 3, 1, round, &decision);
        for (size_t count = ratemap_headers(&decision, headers, COUNT_OF(headers)); count-- > 0;)
            REQUIRE(is_printable(headers[count].value, strlen(headers[count].value)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ratemap *map = ratemap_open_text(POLICIES("2"), NULL);
    struct config config;
    struct reconfiguration change = {0};
    ratemap_error error;

    use(map);
    REQUIRE(config_read_text(&config, POLICIES("3"), REGION_OPTIONAL, &error) &&
            reconfigure_plan(map, &config, &change, &error) &&
            publish_revision(&map->region, change.before, change.after, &error));

    struct catalog *catalog = change.after.catalog;
    uint32_t text_bytes = catalog->text_bytes;
    size_t bytes = catalog_bytes(catalog) - offsetof(struct catalog, headers);
    for (size_t i = 0; i < min_u64(size, bytes); i++)
        ((uint8_t *)catalog)[offsetof(struct catalog, headers) + i] ^= data[i];
    if (catalog->route_count > 1 || catalog->text_bytes > text_bytes) { /* beyond the allocation */
        catalog->route_count = 1;
        catalog->text_bytes = text_bytes;
    }
    REQUIRE(catalog_store(map->region.fd, change.after, "", &error));

    use(map);
    ratemap_verify(map, NULL, NULL, NULL);
    int status = ratemap_apply_text(map, POLICIES("4"), &error);
    REQUIRE(status == RATEMAP_OK ||
            ((status == RATEMAP_ERR_DAMAGED || status == RATEMAP_ERR_VERSION) && size > 0));

    reconfiguration_free(&change);
    config_free(&config);
    ratemap_close(map);
    return 0;
}
