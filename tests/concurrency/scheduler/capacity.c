/* Tests fair shares, owned permits and waiters under seeded schedules, in a real region with real
 * file locks. Callers take, renew and release, and one also applies. Any may die at any write.
 *
 * The total is never exceeded, and one key alone never takes the reserve. A permit stays held until
 * its holder releases it or dies. In the end only the permits of dead callers that are not owners
 * remain, and each belongs to its own key. */
#include <stdio.h>
#include <unistd.h>

#include "check/call.h"
#include "concurrency/scheduler/fake_system.h"
#include "concurrency/scheduler/protocol_harness.h"
#include "concurrency/scheduler/resettable_heap.h"
#include "support/policy_text.h"
#include "support/records.h"

#define LIMIT       3
#define MAX_WAITERS 1

enum { OPERATOR, CALLERS = 4, AUDITOR = CALLERS, COMMANDS = 5, KEYS = 2 };
enum form { CONCURRENCY, IN_FLIGHT, RATE, FORMS };
enum command { TAKE, RELEASE, RENEW, SCAN, APPLY, KINDS };

struct caller {
    ratemap *map;
    int key;
    bool is_owner, has_ended;
    enum command script[COMMANDS];

    ratemap_permit permits[COMMANDS];
    int held, in_doubt;
    bool is_waiting;
};

static struct {
    char path[64];
    enum form form;
    int reserve, version;
    bool has_wait;
    struct caller callers[CALLERS + 1];
} sim;

static const char *const key_names[KEYS] = {"a", "b"};

static const char *policies(void)
{
    static char text[512];
    int used = snprintf(text, sizeof text,
                        "[ratemap]\nclock = system\nregion = %s\ndenial_log = 8\n"
                        "max_owned_permits = 8\n[policy p]\n",
                        sim.path);
    char *end = text + used;
    size_t left = sizeof text - (size_t)used;

    if (sim.form == RATE)
        snprintf(end, left,
                 "algorithm = fair-share\nlimit = %d/366d\nburst = %d\nreserve = 0\nkeys = 2",
                 1 + 6 * sim.version, LIMIT);
    else
        snprintf(end, left, "algorithm = %s = %d\nlimit = %d\nhold = %dh\n%s",
                 sim.form == IN_FLIGHT ? "fair-share\nreserve" : "concurrency\nkeys",
                 sim.form == IN_FLIGHT ? sim.reserve : 2, LIMIT, 1 + sim.version,
                 sim.has_wait ? "max_wait = 1m\nmax_waiters = 1" : "");
    return text;
}

/* Drops the locks of dead callers, as the kernel would, and lets the next denial look for them. */
static void end_processes(void)
{
    for (int i = 0; i < CALLERS; i++) {
        struct caller *caller = &sim.callers[i];

        if (harness_was_killed(i) && caller->is_owner && !caller->has_ended)
            REQUIRE(dup2(STDERR_FILENO, caller->map->owner.lock_fd) >= 0);
        caller->has_ended = harness_was_killed(i);
    }
    host.now_ns += (int64_t)OWNER_SCAN_INTERVAL_NS;
}

static void check_totals(const struct caller *self)
{
    int total = 0, own = 0, waiting = 0;

    for (const struct caller *caller = sim.callers; caller < sim.callers + CALLERS; caller++) {
        int held = caller->has_ended && caller->is_owner ? 0 : caller->held;

        total += held;
        own += caller->key == self->key ? held : 0;
        waiting += caller->is_waiting;
    }
    if ((sim.form == CONCURRENCY ? own : total) > LIMIT)
        harness_fail("the total was exceeded");
    if (sim.form == IN_FLIGHT && own > LIMIT - sim.reserve)
        harness_fail("one key has taken the reserve");
    if (waiting > MAX_WAITERS)
        harness_fail("too many requests are waiting");
}

/* The waiter gives up after a second attempt. It has no ticket, because the table of those would
 * not survive a reset of the heap. */
static int check_and_wait(struct caller *self, const ratemap_request *request,
                          ratemap_decision *decision)
{
    struct call call = {.flags = request->flags,
                        .sync_request = &(struct sync_request){0},
                        .waiter = &(struct waiter){0}};

    REQUIRE(call_prepare_request(&call, request) == RATEMAP_OK);

    int status = result_status(call_start(&call, decision));
    if (status != RATEMAP_PENDING)
        return status;
    self->is_waiting = true;
    check_totals(self);
    scheduler_await(WRITES, CLOCK_AT, 1);
    self->is_waiting = false;
    status = result_status(call_start(&call, decision));
    waiter_leave(call.waiter, call.policy);
    return status;
}

static void take(struct caller *self, ratemap_policy *policy)
{
    ratemap_request request = {policy, key_names[self->key], 1, 1,
                               .flags = self->is_owner ? RATEMAP_OWNED : 0};
    ratemap_decision decision;

    self->in_doubt = 1;
    int status = sim.has_wait ? check_and_wait(self, &request, &decision)
                              : ratemap_check_all(&request, 1, &decision, NULL);
    self->in_doubt = 0;
    if (status < 0)
        harness_fail("%s", ratemap_strerror(status));
    if (status == RATEMAP_OK)
        self->permits[self->held++] = decision.permit;
    check_totals(self);
}

static void release(struct caller *self, ratemap_policy *policy)
{
    self->in_doubt = 1;
    if (ratemap_release(policy, self->permits[--self->held]) != RATEMAP_OK)
        harness_fail("a permit was freed while its holder was alive");
    self->in_doubt = 0;
}

static void run_command(struct caller *self, enum command command)
{
    ratemap_policy *policy = ratemap_find(self->map, "p");
    bool has_permit = self->held > 0 && sim.form != RATE;

    if (command == SCAN) {
        scheduler_await(WRITES, CLOCK_AT, 1);
        end_processes();
        REQUIRE(ratemap_peek(policy, "c", 1, 1, NULL) >= 0);
    } else if (command == APPLY && self == &sim.callers[OPERATOR]) {
        sim.version++;
        REQUIRE(ratemap_apply_text(self->map, policies(), NULL) == RATEMAP_OK);
    } else if (command == RELEASE && has_permit) {
        release(self, policy);
    } else if (command == RENEW && has_permit) {
        if (ratemap_renew(policy, self->permits[0]) != RATEMAP_OK)
            harness_fail("a permit was freed while its holder was alive");
    } else {
        take(self, policy);
    }
}

static void act(int caller)
{
    for (int i = 0; i < COMMANDS; i++)
        run_command(&sim.callers[caller], sim.callers[caller].script[i]);
}

static void set_up(void)
{
    memset(&sim, 0, sizeof sim);
    snprintf(sim.path, sizeof sim.path, "/dev/shm/ratemap-capacity-%d", getpid());
    sim.form = (enum form)harness_below(FORMS);
    sim.reserve = (int)harness_below(2);
    sim.has_wait = sim.form != RATE && harness_below(4) == 0;
    host = (struct host){.now_ns = DAYS(366 * 55 + 1), .entropy = harness.number};

    for (struct caller *caller = sim.callers; caller <= &sim.callers[AUDITOR]; caller++) {
        *caller = (struct caller){ratemap_open_text(policies(), NULL), .key = harness_below(4) == 0,
                                  .is_owner = sim.form != RATE && harness_below(4) > 0};
        REQUIRE(caller->map);
        if (caller->is_owner)
            owner_register(&caller->map->owner);
        for (int i = 0; i < COMMANDS; i++)
            caller->script[i] = (enum command)harness_below(KINDS);
    }
    unlink(sim.path);
}

static void require_between(double used, int least, int most)
{
    if (used < least - 0.01)
        harness_fail("something that was admitted is not counted");
    if (used > most + 0.01)
        harness_fail("capacity was lost");
}

/* Each key's use is at least what its callers are known to hold. */
static void audit(ratemap_policy *policy)
{
    ratemap_stats stats = {.size = sizeof stats};
    int least[KEYS] = {0}, most[KEYS] = {0};

    end_processes();
    REQUIRE(ratemap_policy_stats(policy, &stats) == RATEMAP_OK);
    for (const struct caller *caller = sim.callers; caller < sim.callers + CALLERS; caller++) {
        bool is_freed = caller->has_ended && caller->is_owner;

        least[caller->key] += is_freed ? 0 : caller->held;
        most[caller->key] += is_freed ? 0 : caller->held + caller->in_doubt;
    }
    if (sim.form == RATE)
        require_between(LIMIT - key_info(policy, "c").decision.remaining, least[0] + least[1],
                        most[0] + most[1]);
    for (int key = 0; key < KEYS && sim.form != RATE; key++)
        require_between(key_info(policy, key_names[key]).used, least[key],
                        most[key] + (int)stats.unowned);
    if (ratemap_verify(policy->map, NULL, NULL, NULL) != RATEMAP_OK)
        harness_fail("the region is damaged");
}

static void run_schedule(void)
{
    set_up();
    heap_save();
    harness_run(CALLERS, act);
    host_drop_lock();
    audit(ratemap_find(sim.callers[AUDITOR].map, "p"));

    heap_restore();
    for (int i = 0; i <= CALLERS; i++)
        ratemap_close(sim.callers[i].map);
    host_unmap();
    heap_empty();
}

int main(int argc, char **argv)
{
    harness_run_seeds(argc, argv, run_schedule);
    return EXIT_SUCCESS;
}
