/* The public calls that say whether a region is well. */
#include <inttypes.h>
#include <stdio.h>

#include "admin/verify_table.h"
#include "base/error.h"
#include "handle/map.h"
#include "region/file.h"

static const struct {
    const char *kind;
    const char *summary;
} damages[DAMAGE_KINDS] = {
    [DAMAGE_TIME] = {"time", "the policy's time is ahead of the clock, so nothing expires"},
    [DAMAGE_SLOT] = {"slot", "slots contain invalid values"},
    [DAMAGE_MISPLACED] = {"misplaced-key", "keys are in slots where a lookup cannot find them"},
    [DAMAGE_DUPLICATE] = {"duplicate-key", "keys occupy more than one slot"},
    [DAMAGE_RECORD] = {"record", "keys have inconsistent log entries or permits"},
};

struct inspection {
    ratemap_fault_report *report;
    void *context;
    uint64_t faults;
};

static void note(struct inspection *inspection, ratemap_fault fault)
{
    inspection->faults += fault.count;
    if (fault.count > 0 && inspection->report)
        inspection->report(&fault, inspection->context);
}

static bool read_damage(const struct view *view, void *counts)
{
    return verify_table(view, counts);
}

static bool verify_policy(ratemap_policy *policy, struct inspection *inspection,
                          ratemap_error *error)
{
    uint64_t counts[DAMAGE_KINDS];
    int status = policy_read(policy, read_damage, counts);

    for (size_t i = 0; status == RATEMAP_OK && i < DAMAGE_KINDS; i++)
        note(inspection,
             (ratemap_fault){policy->name, damages[i].kind, damages[i].summary, counts[i]});
    return status == RATEMAP_OK || status == RATEMAP_ERR_REMOVED ||
           fail(error, status, "cannot verify policy %s: %s", policy->name,
                ratemap_strerror(status));
}

static bool verify(ratemap *map, struct inspection *inspection, ratemap_error *error)
{
    if (!region_verify(&map->region, error) || !map_refresh(map, error))
        return false;

    struct region_view *region_view = map_pin(map);
    bool ok = true;
    for (uint64_t i = 0; ok && i < region_view->revision.catalog->count; i++)
        ok = verify_policy(region_view->views[i].handle, inspection, error);
    map_unpin(map, region_view);
    if (!ok || inspection->faults == 0)
        return ok;

    char how[64];
    snprintf(how, sizeof how, "is damaged in %" PRIu64 " place%s", inspection->faults,
             inspection->faults == 1 ? "" : "s");
    return fail_damaged(map->region.name, how, error);
}

int ratemap_verify(ratemap *map, ratemap_fault_report *report, void *context, ratemap_error *error)
{
    ratemap_error unwanted;

    error = error ? error : &unwanted;
    if (map_has_region(map, error) && verify(map, &(struct inspection){report, context, 0}, error))
        *error = (ratemap_error){0};
    return error->code;
}

/* A destroy marks the region before it removes the name, so in this order it is never a split. */
static bool is_healthy(ratemap *map, ratemap_error *error)
{
    bool is_split = region_is_split(&map->region);

    return map_refresh(map, error) &&
           (!is_split ||
            fail(error, RATEMAP_ERR_SPLIT,
                 "the file of region %s was removed or replaced, so new processes do not "
                 "share limits with this one; restart the processes that have it open",
                 format_path(map->region.name).text));
}

int ratemap_health(ratemap *map, ratemap_error *error)
{
    ratemap_error unwanted;

    error = error ? error : &unwanted;
    if (map_has_region(map, error) && is_healthy(map, error))
        *error = (ratemap_error){0};
    return error->code;
}
