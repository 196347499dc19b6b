/* Tests overrides, credits and bans under seeded schedules, in a real region. One caller changes
 * records and applies policies, while the others check keys. Any of them may die at any write.
 *
 * What the key "used" has been admitted must equal its usage plus its spent credit, apart from the
 * requests of callers that died. A key or network that stays banned must never be admitted. Racing
 * denials of the key "over" must start one ban, which must not replace an operator's. */
#include <stdio.h>
#include <unistd.h>

#include "concurrency/scheduler/fake_system.h"
#include "concurrency/scheduler/protocol_harness.h"
#include "concurrency/scheduler/resettable_heap.h"
#include "handle/map.h"
#include "support/policy_text.h"
#include "support/records.h"

#define LIMIT  4
#define PERIOD "366d"

enum { OPERATOR, CALLERS = 4, AUDITOR = CALLERS, COMMANDS = 3 };
enum command { SET, SET_LARGER, SET_BRIEFLY, WAIT, CLEAR, GRANT, RESIZE, MIGRATE, BAN, KINDS };
enum request { CHECK_USED, CHECK_BANNED, CHECK_OVER, CHECK_NETWORK };

static struct {
    char path[64];
    size_t algorithm;
    int keys, max_records;
    ratemap *maps[CALLERS + 1];
    int scripts[CALLERS][COMMANDS];

    int admitted, in_doubt;
    int granted, maybe_granted;
    bool was_denied, was_over, has_operators_ban;
} sim;

static const char *policies(void)
{
    static char text[1024];

    snprintf(text, sizeof text,
             "[ratemap]\nclock = system\nregion = %s\ndenial_log = 8\nmax_records = %d\n"
             "max_auto_bans = 4\nmax_owned_permits = 4\n%skeys = %d\n"
             "[policy strict]\nlimit = 0/d\nkeys = 1\nban = 1h, 2h\n",
             sim.path, sim.max_records, policy_text(sim.algorithm, LIMIT, PERIOD, "").text,
             sim.keys);
    return text;
}

static void set_limit(ratemap_policy *policy, int count, int64_t duration_ns)
{
    must_set(policy->map,
             RECORD(RATEMAP_RECORD_OVERRIDE, policy, "used", .duration_ns = duration_ns,
                    .limit = limit_for(sim.algorithm, count, PERIOD).text));
}

static void apply(ratemap *map)
{
    ratemap_error error;

    if (ratemap_apply_text(map, policies(), &error) != RATEMAP_OK)
        harness_fail("%s", error.message);
}

static void run_command(ratemap *map, enum command command)
{
    ratemap_policy *policy = ratemap_find(map, "p");

    switch (command) {
    case SET:
    case SET_BRIEFLY:
        set_limit(policy, LIMIT, command == SET ? 0 : 1);
        break;
    case SET_LARGER:
        set_limit(policy, 5 * LIMIT, 0);
        break;
    case WAIT:
        scheduler_await(WRITES, CLOCK_AT, 1);
        host.now_ns += SECONDS(1);
        break;
    case CLEAR:
        must_clear(map, RECORD(RATEMAP_RECORD_OVERRIDE, policy, "used"));
        break;
    case GRANT:
        sim.maybe_granted++;
        grant(policy, "used", 1);
        sim.granted++;
        break;
    case BAN:
        ban(map, ratemap_find(map, "strict"), "over");
        sim.has_operators_ban = true;
        break;
    default:
        ++*(command == RESIZE ? &sim.max_records : &sim.keys);
        apply(map);
    }
}

static void require_banned(int status, const ratemap_decision *decision, const char *what)
{
    if (status != RATEMAP_DENIED || decision->reason != RATEMAP_REASON_BANNED)
        harness_fail("%s was not refused as banned", what);
}

static void check_network(ratemap *map)
{
    static ratemap_match matches[CALLERS + 1];
    ratemap_match *match = &matches[scheduler_caller() + 1];
    ratemap_http_request request = {sizeof request, .target = text_of("/"),
                                    .peer_text = text_of("192.0.2.7")};
    ratemap_decision decision;

    REQUIRE(ratemap_route_match(map, &request, match) == RATEMAP_OK);
    require_banned(ratemap_route_check(match, &decision, NULL), &decision, "a network");
}

static void check_used(ratemap_policy *policy)
{
    ratemap_decision decision;

    sim.in_doubt++;
    int status = ratemap_check(policy, "used", 4, 1, scheduler_caller() % 2 ? &decision : NULL);
    sim.in_doubt--;
    if (status < 0)
        harness_fail("%s", ratemap_strerror(status));
    sim.admitted += status == RATEMAP_OK;
    sim.was_denied |= status == RATEMAP_DENIED;
}

static void make_request(ratemap *map, enum request request)
{
    ratemap_policy *policy = ratemap_find(map, request == CHECK_OVER ? "strict" : "p");
    ratemap_decision decision;

    if (request == CHECK_USED) {
        check_used(policy);
    } else if (request == CHECK_BANNED) {
        require_banned(ratemap_check(policy, "banned", 6, 1, &decision), &decision, "a key");
    } else if (request == CHECK_OVER) {
        require_banned(ratemap_check(policy, "over", 4, 1, &decision), &decision, "an excess");
        sim.was_over = true;
    } else {
        check_network(map);
    }
}

static void act(int caller)
{
    for (int i = 0; i < COMMANDS; i++) {
        if (caller == OPERATOR)
            run_command(sim.maps[caller], (enum command)sim.scripts[caller][i]);
        else
            make_request(sim.maps[caller], (enum request)sim.scripts[caller][i]);
    }
}

static void set_up(void)
{
    ratemap_error error;

    memset(&sim, 0, sizeof sim);
    snprintf(sim.path, sizeof sim.path, "/dev/shm/ratemap-records-%d", getpid());
    sim.algorithm = harness_below(KEY_ALGORITHMS);
    sim.keys = 8;
    sim.max_records = 16;
    host = (struct host){.now_ns = DAYS(366 * 55 + 1), .entropy = harness.number};
    for (int i = 0; i <= CALLERS; i++) {
        sim.maps[i] = ratemap_open_text(policies(), &error);
        REQUIRE(sim.maps[i]);
    }
    unlink(sim.path);

    ratemap *map = sim.maps[AUDITOR];
    REQUIRE(ratemap_check(ratemap_find(map, "p"), "banned", 6, 1, NULL) == RATEMAP_OK);
    ban(map, ratemap_find(map, "p"), "banned");
    ban(map, NULL, "192.0.2.0/24");
    for (uint64_t count = harness_below(5); count > 0; count--) {
        if (harness_below(2))
            run_command(map, (enum command)harness_below(RESIZE));
        else
            make_request(map, CHECK_USED);
    }

    /* Most schedules have one kind of request, so that the callers meet. */
    int usual = harness_below(3) ? CHECK_USED : (int)harness_below(CHECK_NETWORK + 1);
    for (int i = 0; i < COMMANDS; i++) {
        sim.scripts[OPERATOR][i] = (int)harness_below(KINDS);
        for (int caller = OPERATOR + 1; caller < CALLERS; caller++)
            sim.scripts[caller][i] = harness_below(8) ? usual : (int)harness_below(4);
    }
}

static void note_step(const ratemap_record *record, void *step)
{
    *(uint64_t *)step = record->step;
}

static void audit(ratemap *map)
{
    ratemap_policy *strict = ratemap_find(map, "strict");
    ratemap_key_info info = key_info(ratemap_find(map, "p"), "used");
    int used = (int)(info.used + 0.5), net = used - (int)info.credit;
    uint64_t step = 0;

    if (net + sim.maybe_granted < sim.admitted)
        harness_fail("an admitted request was not charged");
    if (net + sim.granted > sim.admitted + sim.in_doubt)
        harness_fail("a request was charged twice");
    if (sim.was_denied && used < LIMIT)
        harness_fail("a request was denied below the limit");
    if (ratemap_verify(map, NULL, NULL, NULL) != RATEMAP_OK)
        harness_fail("the region is damaged");

    int bans = ratemap_record_list(map, QUERY(.policy = strict), note_step, &step);
    if (bans < (sim.was_over || sim.has_operators_ban) || step > !sim.has_operators_ban)
        harness_fail("a ban was lost or replaced");
    make_request(map, CHECK_BANNED);
    make_request(map, CHECK_NETWORK);
}

/* The second audit comes after the next operator has finished what a dead one left. */
static void run_schedule(void)
{
    set_up();
    heap_save();
    if (harness_run(CALLERS, act))
        sim.was_over = false; /* a ban that starts during a migration needs its caller to live */
    host_drop_lock();

    ratemap *map = sim.maps[AUDITOR];
    audit(map);
    run_command(map, CLEAR);
    audit(map);

    heap_restore();
    for (int i = 0; i <= CALLERS; i++)
        ratemap_close(sim.maps[i]);
    host_unmap();
    heap_empty();
}

int main(int argc, char **argv)
{
    harness_run_seeds(argc, argv, run_schedule);
    return EXIT_SUCCESS;
}
