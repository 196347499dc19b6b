/* Fuzzes the catalog reader. The input is XORed over the catalog of a reconfiguration in progress
 * and its extensions, from the offset in its first two bytes, so small inputs are nearly valid. The
 * checksums are recomputed so that the fields get validated. */
#include "admin/reconfigure.h"
#include "fuzz.h"
#include "region/catalog_publish.h"
#include "region/extensions.h"

#define POLICIES(count)                                                                            \
    "[ratemap]\nmax_records = 1" count "\nmax_auto_bans = 2\ndenial_log = 64\n"                    \
    "max_owned_permits = 4\n"                                                                      \
    "[policy e]\nlimit = " count "/month\ntimezone = Asia/Kathmandu\nban = 1m, 1h\nkeys = 1\n"     \
    "[policy a]\nlimit = " count "/s\nkeys = 1\n"                                                  \
    "[policy b]\nalgorithm = sliding-log\nlimit = " count "/s\nkeys = 1\n"                         \
    "[policy c]\nalgorithm = concurrency\nlimit = " count "\nkeys = 1\n"                           \
    "[policy f]\nalgorithm = fair-share\nlimit = " count "0/s\nkeys = 1\n"                         \
    "[policy g]\nalgorithm = fair-share\nlimit = " count "\nmax_wait = 1s\nmax_waiters = " count   \
    "\n"                                                                                           \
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

/* The sizes are kept within the allocation. A shorter text moves the list of extensions. */
static void damage(struct catalog *catalog, const uint8_t *data, size_t size)
{
    uint8_t *first = (uint8_t *)&catalog->headers;
    size_t bytes = catalog_stored_bytes(catalog) - offsetof(struct catalog, headers);
    uint64_t list_bytes = extensions_of(catalog)->bytes;
    uint32_t text_bytes = catalog->text_bytes;

    for (size_t i = 2; i < size; i++)
        first[((size_t)(data[0] | data[1] << 8) + i - 2) % bytes] ^= data[i];
    if (catalog->route_count > 1 || catalog->text_bytes > text_bytes) {
        catalog->route_count = 1;
        catalog->text_bytes = text_bytes;
    }
    extensions_of(catalog)->bytes = min_u64(extensions_of(catalog)->bytes, list_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ratemap *map = ratemap_open_text(POLICIES("2"), NULL);
    struct config config;
    struct reconfiguration change = {0};
    ratemap_error error;

    ratemap_record override = {sizeof override, RATEMAP_RECORD_OVERRIDE,
                               .policy = ratemap_find(map, "b"), .key = {"key", 3}, .limit = "5/s"};
    REQUIRE(ratemap_record_set(map, &override, NULL) == RATEMAP_OK);
    use(map);
    REQUIRE(config_read_text(&config, POLICIES("3"), REGION_OPTIONAL, &error) &&
            reconfigure_plan(map, &config, &change, &error) &&
            publish_revision(&map->region, change.before, change.after, &error));

    damage(change.after.catalog, data, size);
    REQUIRE(catalog_store(map->region.fd, change.after, "", &error));

    use(map);
    ratemap_verify(map, NULL, NULL, NULL);
    int status = ratemap_apply_text(map, POLICIES("4"), &error);

    /* A damaged limit can make the override too large for the record table. */
    bool is_refused = status == RATEMAP_ERR_DAMAGED || status == RATEMAP_ERR_VERSION ||
                      status == RATEMAP_ERR_FULL;
    REQUIRE(status == RATEMAP_OK || (is_refused && size > 0));

    reconfiguration_free(&change);
    config_free(&config);
    ratemap_close(map);
    return 0;
}
