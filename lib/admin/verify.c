/* The public calls that check a region for damage and for split brain. They write nothing to its
 * tables, and checks may run concurrently.
 *
 * A consistent region must never be reported as damaged. So a finding that depends on several words
 * counts only if the slot is unchanged afterwards. That requires only that the loads stay in order.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "handle/map.h"
#include "region/file.h"
#include "table/probe.h"

enum damage {
    DAMAGE_TIME,
    DAMAGE_SLOT,
    DAMAGE_MISPLACED,
    DAMAGE_DUPLICATE,
    DAMAGE_RECORD,
    DAMAGE_KINDS,
};

static const struct {
    const char *kind;
    const char *summary;
} damage_kinds[DAMAGE_KINDS] = {
    [DAMAGE_TIME] = {"time", "the policy's time is ahead of the clock, so nothing expires"},
    [DAMAGE_SLOT] = {"slot", "slots contain invalid values"},
    [DAMAGE_MISPLACED] = {"misplaced-key", "keys are in slots where a lookup cannot find them"},
    [DAMAGE_DUPLICATE] = {"duplicate-key", "keys occupy more than one slot"},
    [DAMAGE_RECORD] = {"record", "keys have inconsistent log entries or permits"},
};

static bool has_key(uint64_t tag)
{
    return tag_kind(tag) >= SLOT_OCCUPIED && tag_kind(tag) <= SLOT_MOVED;
}

static bool is_well_formed(struct slot_ref ref, bool is_old_table)
{
    enum slot_kind kind = tag_kind(ref.seen.tag);

    if (kind == SLOT_EMPTY)
        return fingerprint_of(ref.seen.tag) == 0 &&
               (ref.seen.state == 0 || !pair_is_unchanged(ref.slot, ref.seen));
    return kind <= (is_old_table ? SLOT_MOVED : SLOT_OCCUPIED);
}

static bool is_in_its_groups(const struct table *table, struct slot_ref ref)
{
    uint64_t fingerprint = fingerprint_of(ref.seen.tag);
    const struct shared_pair *group = ref.slot - (ref.slot - table->slots) % GROUP_SLOTS;

    return group == table_primary_group(table, fingerprint) ||
           group == table_alternate_group(table, fingerprint);
}

/* Only a duplicate in an earlier slot counts, so that a pair is one fault. The state is not
 * compared, because a busy key's state changes constantly. */
static bool has_duplicate(const struct table *table, struct slot_ref ref)
{
    uint64_t fingerprint = fingerprint_of(ref.seen.tag);
    struct probe probe;

    probe_read(&probe, table, fingerprint);
    for (slot_set own = probe_slots_of_key(&probe, fingerprint); own; own = without_first(own)) {
        struct slot_ref other = probe_first(&probe, own);

        if (other.slot < ref.slot && has_key(other.seen.tag))
            return shared_load(&ref.slot->tag) == ref.seen.tag;
    }
    return false;
}

/* The time is read after the record is found settled, and therefore after its last timestamp. */
static bool has_consistent_record(const struct view *view, struct slot_ref ref)
{
    const struct algorithm *algorithm = view->algorithm;
    struct record record = view_record(view, ref);

    return !algorithm->is_consistent || !algorithm->is_settled(&view->params, record) ||
           algorithm->is_consistent(&view->params, record,
                                    policy_clock_ceiling(&view->policy_clock)) ||
           !pair_is_unchanged(ref.slot, ref.seen);
}

static void inspect_table(const struct view *view, bool is_old_table, uint64_t counts[DAMAGE_KINDS])
{
    const struct table *table = &view->table;

    for (uint64_t index = 0; index < table_slot_count(table) && view_is_current(view); index++) {
        struct slot_ref ref = table_slot_ref(table, index);

        if (!is_well_formed(ref, is_old_table)) {
            counts[DAMAGE_SLOT]++;
        } else if (tag_kind(ref.seen.tag) != SLOT_EMPTY && !is_in_its_groups(table, ref)) {
            counts[DAMAGE_MISPLACED]++;
        } else if (has_key(ref.seen.tag)) {
            counts[DAMAGE_DUPLICATE] += has_duplicate(table, ref);
            counts[DAMAGE_RECORD] += !has_consistent_record(view, ref);
        }
    }
}

/* Returns false if the view has become stale, which invalidates the counts. */
static bool count_damage(const struct view *view, void *result)
{
    uint64_t *counts = result;

    memset(counts, 0, DAMAGE_KINDS * sizeof *counts);
    counts[DAMAGE_TIME] = !policy_clock_is_consistent(&view->policy_clock);
    if (view_local(view)->previous)
        inspect_table(view_local(view)->previous, true, counts);
    if (view->local)
        inspect_table(view->local, false, counts);
    inspect_table(view, false, counts);
    return view_is_current(view);
}

struct inspection {
    ratemap_fault_report *report;
    void *context;
    uint64_t faults;
};

static void report_fault(struct inspection *inspection, ratemap_fault fault)
{
    inspection->faults += fault.count;
    if (fault.count > 0 && inspection->report)
        inspection->report(&fault, inspection->context);
}

static bool verify_policy(ratemap_policy *policy, struct inspection *inspection,
                          ratemap_error *error)
{
    uint64_t counts[DAMAGE_KINDS];
    int status = policy_read(policy, count_damage, counts);

    for (size_t i = 0; status == RATEMAP_OK && i < DAMAGE_KINDS; i++)
        report_fault(inspection, (ratemap_fault){policy->name, damage_kinds[i].kind,
                                                 damage_kinds[i].summary, counts[i]});
    return status == RATEMAP_OK || status == RATEMAP_ERR_REMOVED ||
           fail(error, status, "cannot verify policy %s: %s", policy->name,
                ratemap_strerror(status));
}

/* The filter must let a record's key through, or else checks would ignore the record. */
static void verify_records(const struct region_view *region_view, struct inspection *inspection)
{
    const struct record_table *table = &region_view->records.current;
    struct record_data data;
    struct record_ref ref;

    for (uint64_t at = 0; table->header && record_next(table, &at, &ref, &data);) {
        const struct view *view = region_view_find_id(region_view, data.policy);
        bool is_valid = (data.type != 0 || record_is_automatic(&ref)) &&
                        filter_may_contain(table->filter, ref.head.seen.tag);

        if (!is_valid && pair_is_unchanged(ref.link.slot, ref.link.seen) &&
            records_are_current(&region_view->records))
            report_fault(
                inspection,
                (ratemap_fault){view ? view->policy.name : RATEMAP_CLIENT_BAN, "per-key-record",
                                "an override, a credit or a ban is invalid or is ignored", 1});
    }
}

static bool verify(ratemap *map, struct inspection *inspection, ratemap_error *error)
{
    if (!region_verify(&map->region, error) || !map_refresh(map, error))
        return false;

    struct region_view *region_view = map_pin(map);
    bool ok = true;
    for (uint64_t i = 0; ok && i < region_view->revision.catalog->count; i++)
        ok = verify_policy(region_view->views[i].handle, inspection, error);
    verify_records(region_view, inspection);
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
    ratemap_error ignored;

    error = error ? error : &ignored;
    if (map_has_region(map, error) && verify(map, &(struct inspection){report, context, 0}, error))
        *error = (ratemap_error){0};
    return error->code;
}

/* ratemap_destroy marks the region before it unlinks the file. Checking in the opposite order keeps
 * a destroyed region from being reported as split brain. */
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
    ratemap_error ignored;

    error = error ? error : &ignored;
    if (map_has_region(map, error) && is_healthy(map, error))
        *error = (ratemap_error){0};
    return error->code;
}
