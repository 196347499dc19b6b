#include "admin/query.h"

#include "base/sized_struct.h"
#include "records/networks.h"

static uint64_t fingerprint_of_text(const ratemap *map, struct span key)
{
    return key_fingerprint(map->region.secret, key.start, key.length);
}

struct key_selector selector_for(const ratemap *map, struct span key)
{
    struct key_selector selector = {key.length == 0, .fingerprint = fingerprint_of_text(map, key)};

    selector.is_digest = digest_parse(key, &selector.fingerprint);
    selector.is_network =
        key.length > 0 && network_from_text(key, map_http(map).ipv6_prefix, &selector.network);
    if (selector.is_network) {
        selector.address =
            span_find(key, '/') < key.length ? selector.network.first : address_read_hop(key);
        selector.client_fingerprint =
            fingerprint_of_text(map, span_of(format_network(&selector.network).text));
    }
    return selector;
}

int query_begin(ratemap *map, const ratemap_query *query, ratemap_query *known,
                struct region_view **region_view)
{
    ratemap_error error;

    if (query && !sized_check_options(query, QUERY_SIZE_MIN, sizeof *query, &error))
        return error.code;
    *known = query ? *query : (ratemap_query){0};
    if (known->type > RATEMAP_RECORD_ALLOW || (known->policy && known->policy->map != map))
        return RATEMAP_ERR_ARGUMENT;
    /* An empty key must not select every key, or one client could list those of the others. */
    if (known->key.length > RATEMAP_KEY_MAX ||
        (known->key.start ? known->key.length == 0 : known->key.length > 0))
        return RATEMAP_ERR_KEY;
    if (!map_has_region(map, &error) || !map_refresh(map, &error))
        return error.code;

    *region_view = map_pin(map);
    if (!known->policy || region_view_find(*region_view, known->policy))
        return RATEMAP_OK;
    map_unpin(map, *region_view);
    return RATEMAP_ERR_REMOVED;
}

bool ratemap_is_digest(ratemap_text key)
{
    return digest_parse(span_from(key), &(uint64_t){0});
}
