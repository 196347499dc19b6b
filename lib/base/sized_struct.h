/* Handles the public structs that start with their size and may grow at the end. A caller may have
 * been built with an older or a newer header than the library. */
#pragma once

#include <ratemap.h>
#include <stdalign.h>
#include <string.h>

#include "base/error.h"

/* The size that the struct would have if this were its last field. */
#define SIZE_THROUGH(type, field)                                                                  \
    ((offsetof(type, field) + sizeof(((type *)NULL)->field) + alignof(type) - 1) / alignof(type) * \
     alignof(type))

/* Whether the caller's struct is new enough to have the field. */
#define HAS_FIELD(sized, field) ((sized)->size >= SIZE_THROUGH(__typeof__(*(sized)), field))

/* The sizes in release 1.0, which never change. A new field must make its struct larger. In a
 * struct that the library reads, it must leave no padding, which would look like a newer field. */
#define OPTIONS_SIZE_MIN       SIZE_THROUGH(ratemap_options, flags)
#define APPLY_OPTIONS_SIZE_MIN SIZE_THROUGH(ratemap_apply_options, context)
#define SYNC_OPTIONS_SIZE_MIN  SIZE_THROUGH(ratemap_sync_options, flags)
#define HTTP_REQUEST_SIZE_MIN  SIZE_THROUGH(ratemap_http_request, now_ns)
#define STATS_SIZE_MIN         SIZE_THROUGH(ratemap_stats, overdrawn)
#define SYNC_STATS_SIZE_MIN    SIZE_THROUGH(ratemap_sync_stats, latency)
#define POLICY_INFO_SIZE_MIN   SIZE_THROUGH(ratemap_policy_info, align)
#define ROUTE_INFO_SIZE_MIN    SIZE_THROUGH(ratemap_route_info, summary)

/* The same for release 1.1. */
#define HTTP_STATS_SIZE_MIN     SIZE_THROUGH(ratemap_http_stats, unmatched_descriptors)
#define RECORD_SIZE_MIN         SIZE_THROUGH(ratemap_record, weight)
#define RECORD_STATS_SIZE_MIN   SIZE_THROUGH(ratemap_record_stats, denial_log)
#define QUERY_SIZE_MIN          SIZE_THROUGH(ratemap_query, since_ns)
#define KEY_INFO_SIZE_MIN       SIZE_THROUGH(ratemap_key_info, shown_as)
#define HTTP_RESPONSE_SIZE_MIN  SIZE_THROUGH(ratemap_http_response, context)
#define REFUSAL_SIZE_MIN        SIZE_THROUGH(ratemap_refusal, headers)
#define COUNTER_SIZE_MIN        SIZE_THROUGH(ratemap_counter, left_ns)
#define WORKER_OPTIONS_SIZE_MIN SIZE_THROUGH(ratemap_worker_options, context)
#define WORKER_REQUEST_SIZE_MIN (offsetof(ratemap_worker_request, descriptors) + sizeof(void *))
#define DESCRIPTOR_SET_SIZE_MIN SIZE_THROUGH(ratemap_descriptor_set, count)

/* Any other flag in a ratemap_request or ratemap_http_request comes from a newer header. */
#define CHECK_FLAGS   ((uint32_t)(RATEMAP_AT | RATEMAP_NOWAIT | RATEMAP_OWNED))
#define WEIGHT_BITS   10
#define WEIGHT_FLAGS  RATEMAP_WEIGHT((1U << WEIGHT_BITS) - 1)
#define REQUEST_FLAGS (CHECK_FLAGS | RATEMAP_CHARGE_LATER | WEIGHT_FLAGS)
#define HTTP_REQUEST_FLAGS                                                                         \
    (CHECK_FLAGS | RATEMAP_JOINED_HEADERS | RATEMAP_BODY_ON_DEMAND | RATEMAP_SEES_RESPONSE)

static inline struct span span_from(ratemap_text text)
{
    return text.start ? (struct span){text.start, text.length} : (struct span){"", 0};
}

/* A larger size means that the caller did not set it. */
#define SIZED_BYTES_MAX 4096

static inline size_t sized_bytes(const void *sized)
{
    return *(const size_t *)sized;
}

/* `sized` may be NULL. */
static inline bool sized_is_valid(const void *sized, size_t size_min)
{
    return sized && sized_bytes(sized) >= size_min && sized_bytes(sized) <= SIZED_BYTES_MAX;
}

/* Whether the fields that this library does not know are all zero. */
static inline bool sized_is_understood(const void *sized, size_t size_known)
{
    for (size_t at = size_known; at < sized_bytes(sized); at++) {
        if (((const char *)sized)[at] != 0)
            return false;
    }
    return true;
}

static inline bool sized_check_options(const void *options, size_t size_min, size_t size_known,
                                       ratemap_error *error)
{
    if (!sized_is_valid(options, size_min))
        return fail(error, RATEMAP_ERR_ARGUMENT, "set options.size to the size of the options");
    return sized_is_understood(options, size_known) ||
           fail(error, RATEMAP_ERR_ARGUMENT,
                "an option is newer than this library; leave it zero, or upgrade ratemap");
}

/* Copies the fields that both sides know, and stores their size in the caller's struct. */
static inline void sized_fill(void *sized, const void *whole, size_t size_known)
{
    size_t size = sized_bytes(sized) < size_known ? sized_bytes(sized) : size_known;

    memcpy(sized, whole, size);
    *(size_t *)sized = size;
}
