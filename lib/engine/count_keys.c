#include "engine/count_keys.h"

#define SLOTS_PER_PAGE (REGION_PAGE_BYTES / sizeof(struct shared_pair))

/* Each page is read before the time, as policy_clock.h requires. The generation is checked for each
 * page too, because reading a table that has become a punched hole would allocate its pages again.
 */
bool visit_keys(const struct view *view, key_visitor *visit, void *context)
{
    uint64_t slots = table_slot_count(&view->table);

    for (uint64_t first = 0; first < slots && view_is_current(view); first += SLOTS_PER_PAGE) {
        struct slot_ref keys[SLOTS_PER_PAGE];
        size_t found = 0;

        for (uint64_t index = first; index < min_u64(first + SLOTS_PER_PAGE, slots); index++) {
            keys[found] = table_slot_ref(&view->table, index);
            enum slot_kind kind = tag_kind(keys[found].seen.tag);
            found += kind == SLOT_OCCUPIED || kind == SLOT_FROZEN;
        }

        uint64_t now = view_scan_time(view);
        for (size_t i = 0; i < found; i++)
            visit(view, &keys[i], now, context);
    }
    return view_is_current(view);
}

struct tally {
    key_predicate *matches;
    uint64_t count;
};

static void count_if_matching(const struct view *view, const struct slot_ref *key, uint64_t now,
                              void *context)
{
    struct tally *tally = context;

    tally->count += tally->matches(view, key, now);
}

bool count_keys(const struct view *view, key_predicate *matches, uint64_t *count)
{
    struct tally tally = {matches, 0};
    bool is_current = visit_keys(view, count_if_matching, &tally);

    *count = tally.count;
    return is_current;
}

static bool is_live(const struct view *view, const struct slot_ref *key, uint64_t now)
{
    return view->algorithm->is_live(&view->params, view_record(view, *key), now);
}

static bool is_any(const struct view *view, const struct slot_ref *key, uint64_t now)
{
    (void)view, (void)key, (void)now;
    return true;
}

/* A cluster policy's key may be in both of its tables, and each table has room for `keys`. */
bool count_live_keys(const struct view *view, uint64_t *count)
{
    const struct view *local = view_local(view);
    uint64_t unmigrated = 0, leased = 0;

    if ((local->previous && !count_keys(local->previous, is_live, &unmigrated)) ||
        (view->local && !count_keys(view, is_any, &leased)) || !count_keys(local, is_live, count))
        return false;
    *count = max_u64(*count + unmigrated, leased);
    return true;
}
