/* The key of a query or of a record to clear, which may be a key, its digest or an address. */
#pragma once

#include "config/networks.h"
#include "handle/map.h"

struct key_selector {
    bool is_any;
    bool is_digest;
    uint64_t fingerprint;        /* of the key as it is written */
    bool is_network;             /* the rest is set only then */
    struct network network;      /* an address stands for its client's network */
    struct address address;      /* the network's first, or the address as it is written */
    uint64_t client_fingerprint; /* of the key that routes count the address under */
};

struct key_selector selector_for(const ratemap *map, struct span key);

/* Checks a public query, and pins the current region view. `query` may be NULL. Returns a result
 * code. */
int query_begin(ratemap *map, const ratemap_query *query, ratemap_query *known,
                struct region_view **region_view);
