#include "admin/denial_list.h"

#include <stdlib.h>

#include "admin/query.h"
#include "base/sized_struct.h"

static int compare_denials(const void *a, const void *b)
{
    const struct logged_denial *left = a, *right = b;

    if (left->last_ns != right->last_ns)
        return left->last_ns < right->last_ns ? -1 : 1;
    return (left->details.first_ns > right->details.first_ns) -
           (left->details.first_ns < right->details.first_ns);
}

struct logged_denial *denials_in_order(struct denial_log log, size_t *count)
{
    struct logged_denial *list = malloc((log.entries + 1) * sizeof *list);

    *count = 0;
    if (!list)
        return NULL;
    for (uint64_t i = 0; i < log.entries; i++)
        *count += denial_log_read(log, i, &list[*count]);
    qsort(list, *count, sizeof *list, compare_denials);
    return list;
}

/* A banned address is logged under its client's key. Times are only known to the second. */
static bool matches(const ratemap_query *query, const struct key_selector *key,
                    const struct view *view, const struct logged_denial *logged)
{
    uint64_t fingerprint = logged->fingerprint ^ (view ? view->salt : 0);

    return (!query->policy || (view && view->handle == query->policy)) &&
           (int64_t)(logged->last_ns / NS_PER_SECOND) >= query->since_ns / (int64_t)NS_PER_SECOND &&
           (key->is_any || fingerprint == key->fingerprint ||
            (!view && key->is_network && fingerprint == key->client_fingerprint));
}

static ratemap_denial describe(const struct view *view, const struct logged_denial *logged,
                               char digest[DIGEST_TEXT_SIZE])
{
    struct span key = {logged->details.key, logged->details.key_length};
    bool is_digest = view && (key.length == 0 || view_has_credential(view, key));

    if (is_digest)
        key = digest_format(logged->fingerprint ^ view->salt, digest);
    return (ratemap_denial){view ? view->policy.name : NULL,
                            {key.start, key.length},
                            is_digest,
                            logged->reason,
                            (int64_t)(logged->details.first_ns & INT64_MAX),
                            (int64_t)(logged->last_ns & INT64_MAX),
                            logged->count};
}

int ratemap_denial_list(ratemap *map, const ratemap_query *query,
                        void (*report)(const ratemap_denial *denial, void *context), void *context)
{
    struct region_view *region_view;
    ratemap_query known;
    size_t count;
    int result = query_begin(map, query, &known, &region_view);

    if (result < 0)
        return result;

    struct key_selector key = selector_for(map, span_from(known.key));
    struct logged_denial *list = denials_in_order(region_view->denial_log, &count);
    for (size_t i = 0; i < count; i++) {
        const struct view *view = region_view_find_id(region_view, list[i].details.policy);
        char digest[DIGEST_TEXT_SIZE];

        if ((!view && list[i].details.policy != 0) || !matches(&known, &key, view, &list[i]))
            continue;

        ratemap_denial denial = describe(view, &list[i], digest);
        result++;
        if (report)
            report(&denial, context);
    }
    result = list ? result : RATEMAP_ERR_MEMORY;
    free(list);
    map_unpin(map, region_view);
    return result;
}
