/* region/catalog_publish.c has the steps of a change, and engine/migrate.c the move between them. Only the
 * holder of the region's lock changes the generation, so here a snapshot stays current once it is.
 */
#include "admin/reconfigure.h"

#include <stdlib.h>

#include "cluster/syncer/drain_leases.h"
#include "admin/count_keys.h"
#include "counters/denied_keys.h"
#include "engine/migrate.h"
#include "region/file.h"
#include "region/catalog_plan.h"
#include "region/catalog_publish.h"

/* Long enough for another caller to move ten million keys. */
#define TURN_PATIENCE_NS (10 * NS_PER_SECOND)

void reform_free(struct reform *reform)
{
    free(reform->before.catalog);
    free(reform->after.catalog);
    *reform = (struct reform){0};
}

static bool plan_with(ratemap *map, struct plan plan, struct reform *reform, ratemap_error *error)
{
    return region_load(&map->region, &reform->before, error) &&
           plan_next(reform->before, plan, &reform->after, error);
}

bool reform_plan(ratemap *map, const struct config *config, struct reform *reform,
                 ratemap_error *error)
{
    return plan_with(map, (struct plan){config, true, NULL}, reform, error);
}

static bool complete(ratemap *map, ratemap_error *error)
{
    if (!map_follow(map, error))
        return false;

    struct snapshot *snapshot = map_pin(map);
    bool ok = true;
    for (uint64_t i = 0; ok && i < snapshot->edition.catalog->count; i++) {
        const struct view *view = view_local(&snapshot->views[i]);
        if (!view->policy.record_keys)
            denied_keys_erase(&view->block->denied);
        ok = !view->previous || carry_all(view) ||
             fail_damaged(map->region.name, "has a generation that changed by itself", error);
    }
    ok = ok && publish_completion(&map->region, snapshot->edition, error);
    map_unpin(map, snapshot);
    return ok && map_follow(map, error);
}

/* Tables that a process cannot map would otherwise be live before that was known. */
bool reform_fits(ratemap *map, const struct reform *reform, ratemap_error *error)
{
    struct extent growth = edition_growth(reform->before, reform->after);
    struct mapping *list = NULL;

    if (!space_check(map->region.fd, growth, map->region.name, error) ||
        !mapping_acquire(&list, &map->region, growth, error))
        return false;
    mapping_release(&list, &map->region, list, false);
    return true;
}

static bool publish(ratemap *map, const struct reform *reform, ratemap_error *error)
{
    recall_begin(map, reform->after.catalog);
    bool ok = publish_edition(&map->region, reform->before, reform->after, error);
    recall_end(map);
    if (reform->after.catalog->exchange_offset != 0)
        board_summon(&map->region.header->board);
    return ok;
}

static bool carry_out(ratemap *map, struct plan plan, struct reform *reform, ratemap_error *error)
{
    if (!plan_with(map, plan, reform, error))
        return false;
    if (!plan_differs(reform->before, reform->after))
        return true;
    return reform_fits(map, reform, error) && publish(map, reform, error) && complete(map, error);
}

static bool needs_more_cells(const struct view *view, struct record record, uint64_t now)
{
    return view->algorithm->permits->needs_more_cells(&view->params, record, now);
}

static bool may_trim(const struct view *view)
{
    uint64_t keys_in_need;

    return view->params.cells > cells_needed(view->algorithm, &view->policy.limit) &&
           scan_count(view, needs_more_cells, &keys_in_need) && keys_in_need == 0;
}

/* A second move, to give back the seats that a lowered limit on permits has kept. It only saves
 * memory, so if it fails the first still stands. */
static void trim(ratemap *map, struct plan plan)
{
    struct snapshot *snapshot = map_pin(map);
    bool trims[POLICIES_MAX], any = false;

    for (uint64_t i = 0; i < snapshot->edition.catalog->count; i++) {
        trims[i] = may_trim(view_local(&snapshot->views[i]));
        any |= trims[i];
    }
    map_unpin(map, snapshot);
    if (any) {
        struct reform second = {0};
        ratemap_error unwanted;
        plan.may_trim = trims;
        carry_out(map, plan, &second, &unwanted);
        reform_free(&second);
    }
}

static bool reform_in_turn(ratemap *map, struct plan plan, uint64_t patience_ns,
                           struct reform *reform, ratemap_error *error)
{
    int lock = region_lock(&map->region, patience_ns, error);
    if (lock < 0)
        return false;

    bool ok = complete(map, error) && carry_out(map, plan, reform, error);
    if (ok)
        trim(map, plan);
    region_unlock(lock);
    return ok;
}

bool reform_fully(ratemap *map, const struct config *config, struct reform *reform,
                  ratemap_error *error)
{
    return reform_in_turn(map, (struct plan){config, true, NULL}, TURN_PATIENCE_NS, reform, error);
}

/* Workers that start together all bring the same change. One makes it, and the rest go ahead as
 * soon as it is live, without waiting for the keys to move. */
bool reform_on_open(ratemap *map, ratemap_error *error)
{
    struct plan plan = {&map->config, false, NULL};
    uint64_t deadline = clock_steady(TURN_PATIENCE_NS);

    for (;;) {
        struct reform reform = {0};
        bool ok = plan_with(map, plan, &reform, error);
        bool differs = ok && plan_differs(reform.before, reform.after);
        bool is_moving = reform.before.generation & GENERATION_MOVING;

        reform_free(&reform);
        if (!ok || !(differs || is_moving))
            return ok;

        ok = reform_in_turn(map, plan, differs ? 20 * NS_PER_MS : 0, &reform, error);
        reform_free(&reform);
        if (ok || !differs)
            return true;
        if (error->code != RATEMAP_ERR_BUSY || clock_steady(0) > deadline)
            return false;
    }
}
