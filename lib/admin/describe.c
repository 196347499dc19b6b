/* The public calls that describe a map and its policies. */
#include <stdio.h>

#include "base/sized_struct.h"
#include "config/summary.h"
#include "engine/fill_decision.h"
#include "handle/map.h"

const char *ratemap_version(void)
{
    return RATEMAP_VERSION;
}

const char *ratemap_reason_name(ratemap_reason reason)
{
    static const char *const names[] = {
        [RATEMAP_REASON_OK] = "ok",
        [RATEMAP_REASON_LIMIT] = "limit",
        [RATEMAP_REASON_TOO_COSTLY] = "too-costly",
        [RATEMAP_REASON_TABLE_FULL] = "table-full",
        [RATEMAP_REASON_DRY_RUN] = "dry-run",
        [RATEMAP_REASON_UNREACHABLE] = "unreachable",
        [RATEMAP_REASON_BANNED] = "banned",
        [RATEMAP_REASON_OVERLOADED] = "overloaded",
    };
    return (size_t)reason < COUNT_OF(names) ? names[reason] : "unknown";
}

const char *ratemap_policy_name(const ratemap_policy *policy)
{
    return policy ? policy->name : NULL;
}

/* If the refresh fails, this returns the last known view. */
static struct region_view *pin_latest(const ratemap *map)
{
    map_refresh_if_stale(map);
    return map_pin((ratemap *)map);
}

static void describe_calendar(const struct calendar *calendar, uint64_t now,
                              ratemap_policy_info *info)
{
    uint64_t end_ns = calendar_window_at(calendar, now).end_ns;

    info->calendar = calendar_unit_names[calendar->unit];
    memcpy(info->timezone, calendar->zone_name, sizeof info->timezone);
    info->next_reset_ns = clamp_wait(end_ns);
    calendar_format(calendar, end_ns, info->next_reset, sizeof info->next_reset);
}

static void describe(const struct view *view, const struct catalog_entry *entry,
                     ratemap_policy_info *info)
{
    const struct sharing *sharing = &view->policy.sharing;
    ratemap_policy_info filled = {
        .algorithm = view->algorithm->name,
        .when_full = when_full_names[view->policy.when_full],
        .limit = units_to_tokens(&view->params, view->params.capacity),
        .cost_unit = (double)view->params.grain_milli / 1000,
        .keys = view->policy.keys,
        .bytes =
            table_extent(&entry->table).bytes + table_extent(&entry->leases).bytes +
            (view_is_fair_share(view) ? whole_pages(fair_share_area_bytes(view->algorithm)) : 0),
        .dry_run = view->policy.dry_run,
        .record_keys = view->policy.record_keys,
        .scope = scope_name(sharing),
        .lease = lease_names[sharing->lease],
        .lease_size = (double)sharing->lease_milli / 1000,
        .overdraft = (double)sharing->overdraft_milli / 1000,
        .on_unreachable = view->local ? fallback_names[sharing->fallback] : NULL,
        .count = (double)view->policy.limit.count_micro / MILLION,
        .period_ns = (int64_t)view->policy.limit.period_ns,
        .burst = (double)view->policy.limit.burst_milli / 1000,
        .queue = (double)view->policy.limit.queue_milli / 1000,
        .align = view->algorithm->align,
        .ban_scope = view->policy.ban.step_count ? ban_scope_names[view->policy.ban.scope] : NULL,
        .is_in_flight = view->algorithm->takes & TAKES_HOLD,
        .reserve = (double)view->policy.reserve_milli / 1000,
        .max_wait_ns = (int64_t)view->policy.wait.max_wait_ns,
        .max_waiters = view->policy.wait.max_waiters,
    };
    if (view->policy.calendar)
        describe_calendar(view->policy.calendar, (uint64_t)ratemap_now(view->handle->map), &filled);
    snprintf(filled.ban, sizeof filled.ban, "%.127s", format_ban_steps(&view->policy.ban).text);
    if (view->local)
        snprintf(filled.sharing, sizeof filled.sharing, "%s",
                 format_sharing(sharing, &view->local->policy).text);
    summarize_policy(filled.summary, sizeof filled.summary, &view->policy);
    sized_fill(info, &filled, sizeof filled);
}

int ratemap_policy_describe(const ratemap_policy *policy, ratemap_policy_info *info)
{
    if (!policy || !sized_is_valid(info, POLICY_INFO_SIZE_MIN))
        return RATEMAP_ERR_ARGUMENT;

    struct region_view *region_view = pin_latest(policy->map);
    const struct view *view = region_view_find(region_view, policy);
    if (view)
        describe(view, &region_view->revision.catalog->entries[view - region_view->views], info);
    map_unpin(policy->map, region_view);
    return view ? RATEMAP_OK : RATEMAP_ERR_REMOVED;
}

const char *ratemap_region_path(const ratemap *map)
{
    return map && map->config.region.kind == REGION_NAMED ? map->config.region.path : NULL;
}

static uint64_t measure(const ratemap *map, uint64_t (*bytes_of)(struct revision))
{
    if (!map)
        return 0;

    struct region_view *region_view = pin_latest(map);
    uint64_t bytes = bytes_of(region_view->revision);
    map_unpin((ratemap *)map, region_view);
    return bytes;
}

uint64_t ratemap_region_bytes(const ratemap *map)
{
    return measure(map, revision_bytes);
}

uint64_t ratemap_region_peak_bytes(const ratemap *map)
{
    return measure(map, revision_peak_bytes);
}

int64_t ratemap_now(const ratemap *map)
{
    if (!map)
        return RATEMAP_ERR_ARGUMENT;

    uint64_t now = map->region.header ? clock_now(&map->region.clock) : clock_wall();
    return (int64_t)(now & INT64_MAX);
}

const char *ratemap_clock_name(const ratemap *map)
{
    return map && map->region.header && clock_is_counting(&map->region.clock) ? "cpu" : "system";
}

const char *ratemap_snapshot_path(const ratemap *map)
{
    return map && map->config.region.snapshot[0] ? map->config.region.snapshot : NULL;
}
