/* The traffic that was sent to the stored regions, on a fake clock. The test compares those regions
 * with a replay of this traffic, so it must never change. */
#pragma once

#include <ratemap.h>

#define TRAFFIC_KEYS 40

/* One of TRAFFIC_KEYS generated keys. Their lengths cover every code path of the hash function. */
ratemap_text traffic_key(size_t index);

/* Sets the fake clock to `minute` minutes after 2030-01-01 00:00 UTC. */
void traffic_set_minute(int minute);

/* Sends the traffic from minute 50 to minute 70, which crosses an hour boundary. Returns the permit
 * of the key "holder" in the policy "permits", if that policy exists. */
ratemap_permit traffic_replay(ratemap *map);

/* Checks a request that the route "tier" matches. */
int traffic_check_route(ratemap *map, ratemap_decision *decision);
