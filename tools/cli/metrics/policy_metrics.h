/* The per-policy metrics of a snapshot, shared by the table, JSON and Prometheus outputs. */
#pragma once

#include "metrics/snapshot.h"
#include "number.h"

enum metric_kind {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_FLOAT_COUNTER, /* this and the next are stored as doubles */
    METRIC_FLOAT_GAUGE,
};

struct metric {
    const char *name; /* in JSON and in the table */
    const char *prometheus_name;
    enum metric_kind kind;
    size_t offset;
    const char *help;
};

/* Each list ends with a NULL name. The last two apply only to some policies. */
#define METRICS_MAX 9
extern const struct metric common_metrics[], record_metrics[], cluster_metrics[],
    capacity_metrics[];

static inline bool metric_is_float(const struct metric *metric)
{
    return metric->kind == METRIC_FLOAT_COUNTER || metric->kind == METRIC_FLOAT_GAUGE;
}

/* The first reads a float metric, and the second reads the other kinds. */
double metric_as_double(const struct metric *metric, const struct policy_snapshot *policy);
uint64_t metric_as_integer(const struct metric *metric, const struct policy_snapshot *policy);

struct number_text metric_text(const struct metric *metric, const struct policy_snapshot *policy);

/* The mean number of tokens per lease, or 0 if there has been no lease. */
double mean_lease(const ratemap_stats *stats);
