/* region/catalog_publish.c publishes a revision and its completion, and control/lock.c migrates the
 * keys and records in between.
 */
#include "admin/reconfigure.h"

#include <stdlib.h>

#include "cluster/syncer/drain_leases.h"
#include "control/lock.h"
#include "control/record_migration.h"
#include "engine/count_keys.h"
#include "region/catalog_plan.h"
#include "region/catalog_publish.h"

void reconfiguration_free(struct reconfiguration *change)
{
    free(change->before.catalog);
    free(change->after.catalog);
    *change = (struct reconfiguration){0};
}

bool reconfiguration_differs(const struct reconfiguration *change)
{
    return change->was_apply_only != change->is_apply_only ||
           plan_differs(change->before, change->after);
}

/* An open can turn `reconfigure = apply` on, but only an apply turns it off. */
static void plan_apply_only(const ratemap *map, struct plan plan, struct reconfiguration *change)
{
    change->was_apply_only = region_is_apply_only(&map->region);
    change->is_apply_only =
        plan.config->region.is_apply_only || (change->was_apply_only && !plan.removes_missing);
}

static bool plan_with(ratemap *map, struct plan plan, struct reconfiguration *change,
                      ratemap_error *error)
{
    plan_apply_only(map, plan, change);
    return region_load(&map->region, &change->before, error) &&
           plan_next(change->before, plan, &change->after, error);
}

bool reconfigure_plan(ratemap *map, const struct config *config, struct reconfiguration *change,
                      ratemap_error *error)
{
    return plan_with(map, (struct plan){config, .removes_missing = !config->is_url}, change, error);
}

static bool check_record_room(ratemap *map, const struct catalog *next, ratemap_error *error)
{
    if (!map_refresh(map, error))
        return false;

    struct region_view *region_view = map_pin(map);
    bool ok = records_check_room(region_view, next, error);

    map_unpin(map, region_view);
    return ok;
}

/* Mapping the new tables first keeps tables that cannot be mapped from going live. */
bool reconfigure_check_space(ratemap *map, const struct reconfiguration *change,
                             ratemap_error *error)
{
    struct extent growth = revision_growth(change->before, change->after);
    struct mapping *list = NULL;

    if (!check_all_known(map, change->before.catalog, error) ||
        !check_record_room(map, change->after.catalog, error) ||
        !publish_check_space(&map->region, change->before, change->after, error) ||
        !mapping_acquire(&list, &map->region, growth, error))
        return false;
    mapping_release(&list, &map->region, list, false);
    return true;
}

static bool publish(ratemap *map, const struct reconfiguration *change, ratemap_error *error)
{
    drain_leases_begin(map, change->after.catalog);
    bool ok = publish_revision(&map->region, change->before, change->after, error);
    drain_leases_end(map);
    if (change->after.catalog->mailbox_offset != 0)
        leader_wake_standbys(&map->region.header->leader_state);
    return ok;
}

static bool execute_plan(ratemap *map, struct plan plan, struct reconfiguration *change,
                         ratemap_error *error)
{
    if (!plan_with(map, plan, change, error))
        return false;

    /* A region of release 1.0 gets the optional parts with an apply, but only if there is space. */
    bool adds_parts = adds_optional_extension(change->before.catalog, change->after.catalog) &&
                      !extension_find_unknown(change->before.catalog);
    if (adds_parts && !publish_check_space(&map->region, change->before, change->after, error)) {
        plan.adds_nothing_optional = true;
        adds_parts = false;
        reconfiguration_free(change);
        if (!plan_with(map, plan, change, error))
            return false;
    }
    if (!plan_differs(change->before, change->after) && !(adds_parts && plan.removes_missing))
        return true;
    return reconfigure_check_space(map, change, error) && publish(map, change, error) &&
           finish_changes(map, error);
}

static bool needs_more_cells(const struct view *view, const struct slot_ref *key, uint64_t now)
{
    return view->algorithm->permits->needs_more_cells(&view->params, view_record(view, *key), now);
}

static bool may_trim(const struct view *view)
{
    uint64_t keys_in_need;

    return view->params.cells > cells_needed(view->algorithm, &view->policy.limit) &&
           count_keys(view, needs_more_cells, &keys_in_need) && keys_in_need == 0;
}

/* Migrates again to shrink the permit arrays of a concurrency policy whose limit was lowered. This
 * only saves memory, so a failure is ignored. */
static void trim(ratemap *map, struct plan plan)
{
    struct region_view *region_view = map_pin(map);
    bool trims[POLICIES_MAX], any = false;

    for (uint64_t i = 0; i < region_view->revision.catalog->count; i++) {
        trims[i] = may_trim(view_local(&region_view->views[i]));
        any |= trims[i];
    }
    map_unpin(map, region_view);
    if (any) {
        struct reconfiguration second = {0};
        ratemap_error ignored;
        plan.may_trim = trims;
        execute_plan(map, plan, &second, &ignored);
        reconfiguration_free(&second);
    }
}

static bool change_policies(ratemap *map, struct plan plan, struct reconfiguration *change,
                            ratemap_error *error)
{
    if (!execute_plan(map, plan, change, error))
        return false;
    trim(map, plan);
    return true;
}

/* Invariant: once `is_apply_only` is set, no open changes the policies until an apply clears it.
 * The lock orders the word with every change. It is written last, so a failure leaves it alone.
 * If the process dies first, the next open of its file sets it. */
static bool reconfigure_with_lock(ratemap *map, struct plan plan, uint64_t timeout_ns,
                                  struct reconfiguration *change, ratemap_error *error)
{
    int lock = region_lock(&map->region, timeout_ns, error);
    if (lock < 0)
        return false;

    plan_apply_only(map, plan, change);
    bool keeps_policies = change->is_apply_only && !plan.removes_missing;
    bool ok =
        finish_changes(map, error) && (keeps_policies || change_policies(map, plan, change, error));
    if (ok && change->is_apply_only != change->was_apply_only)
        shared_store(&map->region.header->is_apply_only, change->is_apply_only);
    region_unlock(lock);
    return ok;
}

bool reconfigure(ratemap *map, const struct config *config, struct reconfiguration *change,
                 ratemap_error *error)
{
    return reconfigure_with_lock(map, (struct plan){config, .removes_missing = !config->is_url},
                                 RECONFIGURE_TIMEOUT_NS, change, error);
}

/* Workers that start together all bring the same change. One of them applies it, and the others
 * continue as soon as it is published, without waiting for the migration. */
bool reconfigure_on_open(ratemap *map, struct reconfiguration *change, bool *is_ignored,
                         ratemap_error *error)
{
    struct plan plan = {.config = &map->config};
    uint64_t deadline = clock_steady(RECONFIGURE_TIMEOUT_NS);

    for (;;) {
        struct reconfiguration planned = {0}, made = {0};
        bool ok = plan_with(map, plan, &planned, error);
        bool differs = ok && plan_differs(planned.before, planned.after);
        bool is_migrating = planned.before.generation & GENERATION_MIGRATING;
        bool has_work = planned.is_apply_only ? !planned.was_apply_only : differs;

        if (ok) /* release 1.0 leaves a region without spare space */
            space_keep_spare(map->region.fd, revision_spare(planned.before));
        *is_ignored = differs && planned.is_apply_only;
        reconfiguration_free(&planned);
        if (!ok || !(has_work || is_migrating))
            return ok;

        if (reconfigure_with_lock(map, plan, has_work ? 20 * NS_PER_MS : 0, &made, error)) {
            *is_ignored = differs && made.is_apply_only;
            *change = made;
            return true;
        }
        reconfiguration_free(&made);
        if (!has_work)
            return true;
        if (error->code != RATEMAP_ERR_BUSY || clock_steady(0) > deadline)
            return false;
    }
}
