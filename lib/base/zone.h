/* A time zone as a list of its offsets from UTC. The C library can convert times only for the zone
 * in TZ, which belongs to the host program, so this reads the system's tzdata itself. */
#pragma once

#include "base/span.h"

#define ZONE_TRANSITIONS_MAX 1024
#define ZONE_OFFSET_MAX      (26 * INT64_C(3600))

/* The list ends here, just after the largest time of a region. */
#define ZONE_END_SECOND INT64_C(9300000000)

/* This struct is part of the region format. The first transition is at second 0 of 1970, and the
 * others follow in order. Only `count` of them are stored. */
struct zone {
    uint64_t count;
    uint64_t transitions[ZONE_TRANSITIONS_MAX]; /* the second << 20, plus the offset + 2^19 */
};

static inline int64_t zone_second(const struct zone *zone, size_t index)
{
    return index < zone->count ? (int64_t)(zone->transitions[index] >> 20) : INT64_MAX;
}

static inline int64_t zone_offset(const struct zone *zone, size_t index)
{
    return (int64_t)(zone->transitions[index] & 0xfffff) - 0x80000;
}

/* The index of the transition that is in force at `second`. It is 0 before 1970. */
size_t zone_find(const struct zone *zone, int64_t second);

void zone_set_utc(struct zone *zone);

/* Reads a TZif file (RFC 9636) of version 2 or later. Returns false if it is invalid, or counts
 * leap seconds. */
bool zone_parse(struct zone *zone, struct span file);

/* Whether zone_parse could have produced it. This guards against a damaged catalog. */
bool zone_is_valid(const struct zone *zone);
