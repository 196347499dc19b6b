#include "release/traffic_1_1.h"

#include <sys/wait.h>
#include <unistd.h>

#include "support/records.h"
#include "support/standalone.h"

#define MINUTE_NS 60000000000LL
#define DAY_NS    (1440 * MINUTE_NS)

#define TOKEN "a-secret-token"

/* Only the host's region has the policies and routes that a cluster does not support. */
static bool is_host_region(ratemap *map)
{
    return ratemap_find(map, "pool") != NULL;
}

static void spend(ratemap_policy *policy, const char *key, double cost)
{
    REQUIRE(ratemap_check(policy, key, strlen(key), cost, NULL) == RATEMAP_OK);
}

static void set_records(ratemap *map)
{
    ratemap_policy *quota = ratemap_find(map, "quota"), *bucket = ratemap_find(map, "bucket");
    uint32_t scope = is_host_region(map) ? 0 : RATEMAP_RECORD_CLUSTER;

    spend(quota, "raised", 30);
    override(quota, "raised", "500/month");
    spend(quota, "raised", 5);
    override(quota, "unlimited", "unlimited");
    must_set(map, RECORD(RATEMAP_RECORD_OVERRIDE, bucket, "for a day", .limit = "700/7d",
                         .burst = 50, .duration_ns = DAY_NS));
    grant(quota, "credited", 40);
    must_set(map, RECORD(RATEMAP_RECORD_BAN, bucket, "banned", .reason = "abuse"));
    must_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "203.0.113.0/24", .flags = scope,
                         .duration_ns = DAY_NS));
    must_set(map, RECORD(RATEMAP_RECORD_BAN, NULL, "2001:db8:bad::/48", .flags = scope));
    must_set(map, RECORD(RATEMAP_RECORD_ALLOW, NULL, "203.0.113.8/29", .flags = scope,
                         .reason = "office"));
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    (void)context;
    *value = text_of("Bearer " TOKEN);
    return strcmp(name, "authorization") == 0 && (*cursor)++ == 0;
}

static int log_in(ratemap *map, const char *address)
{
    static ratemap_match match;
    ratemap_decision decision;
    ratemap_http_request request = {sizeof request, text_of("POST"), text_of("/Login.json"),
                                    .peer_text = text_of(address), .next_header = next_header};

    REQUIRE(ratemap_route_match(map, &request, &match) == RATEMAP_OK);
    return ratemap_route_check(&match, &decision, NULL);
}

static ratemap_counter count(ratemap *map, const char *key, ratemap_counter counter)
{
    counter.size = sizeof counter;
    REQUIRE(ratemap_count(ratemap_define(map, "counter:hits", NULL), key, strlen(key), &counter) ==
            RATEMAP_OK);
    return counter;
}

/* Leaves the owner's cell and the waiter's cell of a process that has ended. */
static void die_with_a_permit_and_a_ticket(ratemap *map)
{
    ratemap_request owned = {ratemap_find(map, "jobs"), "owner", 5, 3, .flags = RATEMAP_OWNED};
    ratemap_request waiting = {ratemap_find(map, "pool"), "waiter", 6, 3900,
                               .flags = RATEMAP_NOWAIT};
    ratemap_decision decision;
    int status;
    pid_t child = fork();

    if (child == 0) {
        REQUIRE(ratemap_check_all(&owned, 1, &decision, NULL) == RATEMAP_OK);
        REQUIRE(ratemap_check_all(&waiting, 1, &decision, NULL) == RATEMAP_PENDING);
        _exit(EXIT_SUCCESS);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

void traffic_1_1_replay(ratemap *map)
{
    set_records(map);
    if (!is_host_region(map))
        return;

    spend(ratemap_find(map, "quota"), "credited", 100);
    spend(ratemap_find(map, "quota"), "credited", 15);
    must_set(map, RECORD(RATEMAP_RECORD_OVERRIDE, ratemap_find(map, "rate"), "heavy", .weight = 4));
    spend(ratemap_find(map, "rate"), "heavy", 100);
    for (int i = 0; i < 21; i++)
        REQUIRE(log_in(map, "192.0.2.7") == (i < 20 ? RATEMAP_OK : RATEMAP_DENIED));
    REQUIRE(log_in(map, "192.0.2.7") == RATEMAP_DENIED);

    spend(ratemap_define(map, "sliding-log:10/d", NULL), "dynamic", 3);
    count(map, "expiring",
          (ratemap_counter){.action = RATEMAP_COUNTER_ADD, .amount = 7, .ttl_ns = DAY_NS});
    count(map, "lasting",
          (ratemap_counter){.action = RATEMAP_COUNTER_SET, .amount = -9, .ttl_ns = RATEMAP_NEVER});
    die_with_a_permit_and_a_ticket(map);
}

static void require_records(ratemap *map)
{
    ratemap_policy *quota = ratemap_find(map, "quota"), *bucket = ratemap_find(map, "bucket");
    ratemap_key_info raised = key_info(quota, "raised"), timed = key_info(bucket, "for a day");
    ratemap_key_info banned = key_info(bucket, "banned");

    REQUIRE(strcmp(raised.override, "500/month") == 0 && raised.used == 35);
    REQUIRE(strcmp(key_info(quota, "unlimited").override, "unlimited") == 0);
    REQUIRE(timed.override_left_ns == DAY_NS - MINUTE_NS);
    REQUIRE(key_info(quota, "credited").credit == (is_host_region(map) ? 25 : 40));
    REQUIRE(banned.ban_left_ns == RATEMAP_NEVER && strcmp(banned.ban_reason, "abuse") == 0);
}

void traffic_1_1_require_known_state(ratemap *map)
{
    require_records(map);
    if (!is_host_region(map)) {
        REQUIRE(record_stats(map).unsynced == 8);
        return;
    }

    ratemap_key_info guesser = key_info(ratemap_find(map, "login"), TOKEN);
    REQUIRE(guesser.used == 20 && guesser.ban_left_ns == 119 * MINUTE_NS && guesser.shown_as[0]);
    REQUIRE(strcmp(key_info(ratemap_find(map, "rate"), "heavy").override, "weight 4") == 0);
    REQUIRE(strstr(listed_records(map, NULL), "192.0.2.7"));
    REQUIRE(log_in(map, "203.0.113.1") == RATEMAP_DENIED);
    REQUIRE(log_in(map, "203.0.113.9") == RATEMAP_OK);

    ratemap_counter expiring = count(map, "expiring", (ratemap_counter){0});
    REQUIRE(expiring.value == 7 && expiring.left_ns == DAY_NS - MINUTE_NS);
    REQUIRE(count(map, "lasting", (ratemap_counter){0}).value == -9);
    REQUIRE(key_info(ratemap_find(map, "sliding-log:10/d"), "dynamic").used == 3);
}
