/* The region's figures about records, for every output format. */
#pragma once

#include "metrics/snapshot.h"

struct region_metric {
    const char *name; /* in JSON and in the table */
    const char *prometheus_name, *type;
    size_t offset;
    const char *help;
};

#define IN_SNAPSHOT(field) offsetof(struct snapshot, field)

static const struct region_metric record_region_metrics[] = {
    {"banned_networks", "banned_networks", "gauge", IN_SNAPSHOT(networks.bans),
     "Addresses and networks that are banned."},
    {"allowed_networks", "allowed_networks", "gauge", IN_SNAPSHOT(networks.allowed),
     "Addresses and networks that are exempt from limits and bans."},
    {"used", "records", "gauge", IN_SNAPSHOT(record_stats.records),
     "How much of max_records is in use."},
    {"max_records", "max_records", "gauge", IN_SNAPSHOT(record_stats.max_records),
     "Configured room for overrides, credits, operators' bans and allowed networks."},
    {"auto_bans", "auto_bans", "gauge", IN_SNAPSHOT(record_stats.auto_bans),
     "Automatic bans in force."},
    {"max_auto_bans", "max_auto_bans", "gauge", IN_SNAPSHOT(record_stats.max_auto_bans),
     "Configured room for automatic bans."},
    {"evicted_bans", "evicted_bans_total", "counter", IN_SNAPSHOT(record_stats.evicted_bans),
     "Automatic bans that ended early for lack of room."},
    {"unsynced", "unsynced_records", "gauge", IN_SNAPSHOT(record_stats.unsynced),
     "Cluster records whose last change has not been sent yet."},
    {0},
};

static inline uint64_t region_metric_value(const struct region_metric *metric,
                                           const struct snapshot *snapshot)
{
    return *(const uint64_t *)((const char *)snapshot + metric->offset);
}
