#include "release/traffic.h"

#include <time.h>

#include "support/link_wrap.h"
#include "support/standalone.h"

/* The wall clock and the other clocks at minute 0, in seconds. */
#define START  1893456000
#define UPTIME 1000

static time_t seconds;

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){.tv_sec = seconds + (clock == CLOCK_REALTIME ? START : UPTIME)};
    return 0;
}

void traffic_set_minute(int minute)
{
    seconds = (time_t)minute * 60;
}

ratemap_text traffic_key(size_t index)
{
    static const char bytes[8 * TRAFFIC_KEYS] = "any \0\xff bytes";

    return (ratemap_text){bytes, 1 + 8 * index};
}

static void check(ratemap_policy *policy, const char *key, double cost)
{
    REQUIRE(ratemap_check(policy, key, strlen(key), cost, NULL) >= 0);
}

static void first_phase(ratemap_policy *policy)
{
    check(policy, "steady", 3);
    for (int i = 0; i < 12; i++)
        check(policy, "greedy", 1);
    check(policy, "fraction", 0.125);
}

static void second_phase(ratemap_policy *policy)
{
    check(policy, "steady", 4);
    for (size_t i = 0; i < TRAFFIC_KEYS; i++) {
        ratemap_text key = traffic_key(i);
        REQUIRE(ratemap_check(policy, key.start, key.length, (double)(1 + i % 9), NULL) >= 0);
    }
}

static void third_phase(ratemap_policy *policy)
{
    check(policy, "refunded", 5);
    REQUIRE(ratemap_refund(policy, "refunded", 8, 2, NULL) >= 0);
    REQUIRE(ratemap_charge(policy, "debtor", 6, 13, NULL) >= 0);
}

static void on_each_policy(ratemap *map, int minute, void (*act)(ratemap_policy *))
{
    ratemap_policy *policy;

    traffic_set_minute(minute);
    for (size_t i = 0; (policy = ratemap_policy_at(map, i)); i++)
        act(policy);
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    static const char *const headers[][2] = {
        {"x-plan", "pro"},
        {"x-api-key", "k-1"},
        {"cookie", "id=7"},
        {"x-forwarded-for", "2001:db8:1:2::9"},
    };

    (void)context;
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (strcmp(name, headers[i][0]) == 0 && (*cursor)++ == 0) {
            *value = (ratemap_text){headers[i][1], strlen(headers[i][1])};
            return true;
        }
    }
    return false;
}

int traffic_check_route(ratemap *map, ratemap_decision *decision)
{
    static ratemap_match match;
    ratemap_http_request request = {
        .size = sizeof request,
        .method = {"GET", 3},
        .target = {"/api/a?q=b", 10},
        .peer_text = {"10.1.2.3", 8},
        .next_header = next_header,
    };

    REQUIRE(ratemap_route_match(map, &request, &match) == RATEMAP_OK);
    return ratemap_route_check(&match, decision, NULL);
}

ratemap_permit traffic_replay(ratemap *map)
{
    ratemap_decision held = {0};

    on_each_policy(map, 50, first_phase);
    on_each_policy(map, 62, second_phase);
    on_each_policy(map, 70, third_phase);
    for (int i = 0; i < 6; i++)
        REQUIRE(traffic_check_route(map, NULL) >= 0);
    if (ratemap_find(map, "permits"))
        REQUIRE(ratemap_check(ratemap_find(map, "permits"), "holder", 6, 2, &held) == RATEMAP_OK);
    return held.permit;
}
