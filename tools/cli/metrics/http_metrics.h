/* The region's counters of HTTP requests, for every output format. */
#pragma once

#include <ratemap.h>

struct http_metric {
    const char *name; /* the JSON field; its metric is ratemap_http_NAME_total */
    size_t offset;
    const char *help;
};

#define HTTP_METRIC(field, help)                                                                   \
    {                                                                                              \
#field, offsetof(ratemap_http_stats, field), help                                          \
    }

static const struct http_metric http_metrics[] = {
    HTTP_METRIC(unmatched, "Requests that matched no route, and were not limited."),
    HTTP_METRIC(ambiguous_paths, "Requests whose path had readings with different routes."),
    HTTP_METRIC(key_fallbacks, "Requests that lacked a part of a key, or a valid client address."),
    HTTP_METRIC(invalid, "Requests refused for an invalid key, cost, path or body."),
    HTTP_METRIC(failed_open, "Requests admitted without a check because the limiter failed."),
    HTTP_METRIC(failed_closed, "Requests refused because the limiter failed."),
    HTTP_METRIC(banned, "Requests denied because their address is banned."),
    HTTP_METRIC(unmatched_descriptors,
                "Envoy descriptors that matched no section, and were not limited."),
    {0},
};

static inline uint64_t http_metric_value(const struct http_metric *metric,
                                         const ratemap_http_stats *stats)
{
    return *(const uint64_t *)((const char *)stats + metric->offset);
}
