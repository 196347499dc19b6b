#include "concurrency/scheduler/fixture.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "concurrency/scheduler/fake_system.h"
#include "concurrency/scheduler/resettable_heap.h"
#include "engine/permit_cache.h"
#include "handle/map.h"

/* A multiple of the period, so that the first window is a whole one. */
#define START_NS SECONDS(1700000004)

static struct {
    const struct scenario *scenario;
    int callers;
    int last_version; /* the last that a script applies, or 0 */
    char path[64];
    ratemap *maps[CALLERS_MAX + 1]; /* the last is for setup and final checks */
    ratemap_policy *policies[CALLERS_MAX + 1];

    /* The state when the callers start. */
    char bytes[64 * 1024];
    size_t byte_count;
    struct history history;
    ratemap_stats stats;

    struct run_result latest;
} fixture;

struct text {
    char text[512];
};

static struct text version_text(int number)
{
    const struct version *version = &fixture.scenario->versions[number];
    struct text text;
    char period[8];

    snprintf(period, sizeof period, "%ds", PERIOD_SECONDS);
    snprintf(text.text, sizeof text.text,
             "[ratemap]\nclock = system\ndenial_log = 8\nmax_owned_permits = 4\nregion = %s\n"
             "%skeys = %d\nwhen_full = %s\nrecord_keys = %s",
             fixture.path, policy_text(version->algorithm, version->count, period, "").text,
             version->keys, fixture.scenario->when_full,
             fixture.scenario->records_keys ? "true" : "false");
    return text;
}

static int newest_permit(const struct history *history, int caller, int key)
{
    for (int i = history->count; i-- > 0;) {
        const struct call_record *call = &history->calls[i];
        if ((call->caller == caller || call->caller == NOBODY) && call->command.key == key &&
            call->command.verb != BOTH && call->decisions[0].permit.opaque[1] != 0)
            return i;
    }
    return NO_PERMIT;
}

static const char *key_name(int key)
{
    return &"abcdefghijklmnopqrstuvwxyz"[key];
}

static int check_both(ratemap_policy *policy, struct call_record *call)
{
    ratemap_request requests[2];

    for (int i = 0; i < 2; i++)
        requests[i] = (ratemap_request){
            .policy = policy,
            .key = key_name(i == 0 ? call->command.key : other_key(call->command.key)),
            .key_len = 1,
            .cost = call->command.amount,
            .flags = fixture.scenario->gives_times ? RATEMAP_AT : 0,
            .now_ns = host.now_ns,
        };

    int status = ratemap_check_all(requests, 2, NULL, call->decisions);

    /* The amounts then refer to the early time, so only the verdicts can be compared. */
    for (int i = 0; i < 2 && call->caller != NOBODY && host.got_early_time[call->caller]; i++)
        call->decisions[i].limit = call->decisions[i].remaining = 0;
    return status;
}

static int ask(ratemap_policy *policy, struct call_record *call,
               __typeof__(ratemap_check) *by_clock, __typeof__(ratemap_check_at) *at)
{
    const char *key = key_name(call->command.key);
    bool verdict_only = fixture.scenario->verdict_only && call->caller != NOBODY;
    ratemap_decision *out = verdict_only ? NULL : call->decisions;

    if (fixture.scenario->gives_times)
        return at(policy, key, 1, call->command.amount, host.now_ns, out);
    return by_clock(policy, key, 1, call->command.amount, out);
}

static int execute(const struct history *history, struct call_record *call)
{
    ratemap_policy *policy =
        fixture.policies[call->caller == NOBODY ? fixture.callers : call->caller];
    ratemap_permit permit = {{0}};

    if (call->permit_from != NO_PERMIT)
        permit = history->calls[call->permit_from].decisions[0].permit;

    switch (call->command.verb) {
    case CHECK:
        return ask(policy, call, ratemap_check, ratemap_check_at);
    case PEEK:
        return ask(policy, call, ratemap_peek, ratemap_peek_at);
    case CHARGE:
        return ask(policy, call, ratemap_charge, ratemap_charge_at);
    case REFUND:
        return ask(policy, call, ratemap_refund, ratemap_refund_at);
    case RESET:
        return ratemap_reset(policy, key_name(call->command.key), 1);
    case RELEASE:
        return ratemap_release(policy, permit);
    case RENEW:
        return ratemap_renew(policy, permit);
    case BOTH:
        return check_both(policy, call);
    case APPLY:
        return ratemap_apply_text(policy->map, version_text(call->command.amount).text, NULL);
    case VERIFY:
        return ratemap_verify(policy->map, NULL, NULL, NULL);
    default:
        abort();
    }
}

static void perform(struct command command)
{
    struct history *history = &fixture.latest.history;
    int caller = scheduler_caller();

    scheduler_await(command.verb == WAIT ? WRITES : CALLS, CLOCK_AT, 1);
    if (command.verb == WAIT) {
        host.now_ns += SECONDS(command.amount);
        history->instants[history->instant_count++] = host.now_ns;
        return;
    }

    bool names_permit = command.verb == RELEASE || command.verb == RENEW;
    struct call_record *call = &history->calls[history->count];
    *call = (struct call_record){
        .command = command,
        .caller = caller,
        .permit_from = names_permit ? newest_permit(history, caller, command.key) : NO_PERMIT,
        .began = history->ends++,
        .ended = NEVER_ENDS,
        .first_instant = history->instant_count - 1,
        .last_instant = INSTANTS_MAX - 1,
    };
    history->count++;
    if (caller != NOBODY) {
        host.call_began_ns[caller] = host.now_ns;
        host.got_early_time[caller] = false;
    }
    call->status = execute(history, call);

    scheduler_await(RETURNS, CLOCK_AT, 1);
    call->ended = history->ends++;
    call->last_instant = history->instant_count - 1;
}

static void perform_script(const struct command script[SCRIPT_LENGTH])
{
    for (int i = 0; i < SCRIPT_LENGTH && script[i].verb != END; i++)
        perform(script[i]);
}

static void act(int caller)
{
    perform_script(fixture.scenario->scripts[caller]);
}

static ratemap_stats read_stats(void)
{
    ratemap_stats stats = {.size = sizeof stats};

    ratemap_policy_stats(fixture.policies[fixture.callers], &stats);
    return stats;
}

static void open_maps(void)
{
    ratemap_error error;

    snprintf(fixture.path, sizeof fixture.path, "/dev/shm/ratemap-schedules-%d", getpid());
    for (int i = 0; i <= fixture.callers; i++) {
        fixture.maps[i] = ratemap_open_text(version_text(0).text, &error);
        if (!fixture.maps[i])
            errx(EXIT_FAILURE, "%s", error.message);
        fixture.policies[i] = ratemap_find(fixture.maps[i], "p");

        /* A CPU's first check is timed, which would only multiply the schedules. */
        host.cpu = i;
        if (!host.has_one_cpu)
            ratemap_check(fixture.policies[i], "-", 1, 0, NULL);
    }
    unlink(fixture.path);
}

static void publish(int caller)
{
    (void)caller;
    perform((struct command){APPLY, A, 1});
}

static int only_caller(const struct schedule *schedule)
{
    return first_caller(schedule->running);
}

static void start_migration(void)
{
    struct schedule *schedule = &fixture.latest.schedule;

    schedule->callers = 1;
    schedule->dies_at[0] = NEVER_KILLED;
    host.kills_publisher = true;
    scheduler_run(schedule, only_caller, publish);
    host.kills_publisher = false;
    host_drop_lock();
}

static int last_version_applied(const struct scenario *scenario)
{
    int last = scenario->starts_migrating;

    for (int caller = 0; caller < CALLERS_MAX; caller++) {
        for (int i = 0; i < SCRIPT_LENGTH; i++) {
            if (scenario->scripts[caller][i].verb == APPLY)
                last = scenario->scripts[caller][i].amount;
        }
    }
    return last;
}

void fixture_setup(const struct scenario *scenario)
{
    fixture.scenario = scenario;
    fixture.callers = scenario_callers(scenario);
    fixture.last_version = last_version_applied(scenario);
    host = (struct host){.now_ns = START_NS,
                         .reads_clock_early = scenario->verdict_only,
                         .entropy = scenario->entropy,
                         .has_one_cpu = scenario->has_one_cpu};
    permit_cache_min_extent = scenario->caches_permits ? 1 : UINT64_MAX;
    open_maps();

    fixture.latest.history = (struct history){.instant_count = 1, .instants = {START_NS}};
    for (int i = 0; i < scenario->fillers; i++)
        perform((struct command){CHECK, FILLER + i, scenario->filler_cost});
    perform_script(scenario->before);
    if (scenario->starts_migrating)
        start_migration();

    fixture.history = fixture.latest.history;
    fixture.stats = read_stats();
    heap_save();
    fixture.byte_count =
        (size_t)pread(fixture.maps[0]->region.fd, fixture.bytes, sizeof fixture.bytes, 0);
    if (fixture.byte_count >= sizeof fixture.bytes)
        errx(EXIT_FAILURE, "cannot copy the region");
}

void fixture_teardown(void)
{
    heap_restore();
    for (int i = 0; i <= fixture.callers; i++)
        ratemap_close(fixture.maps[i]);
    host_unmap();
    heap_empty();
}

static void restore_fixture(void)
{
    struct history *history = &fixture.latest.history;
    int fd = fixture.maps[0]->region.fd;

    if ((fixture.last_version > 0 && ftruncate(fd, (off_t)fixture.byte_count) != 0) ||
        pwrite(fd, fixture.bytes, fixture.byte_count, 0) != (ssize_t)fixture.byte_count)
        err(EXIT_FAILURE, "cannot restore the region");
    heap_restore();
    history->count = fixture.history.count;
    history->ends = fixture.history.ends;
    history->instant_count = fixture.history.instant_count;
    host.now_ns = history->instants[history->instant_count - 1];
}

static void peek_all_keys(void)
{
    perform((struct command){VERIFY, A, 0});
    for (int key = A; key < FILLER + fixture.scenario->fillers; key++)
        perform((struct command){PEEK, key, 1});
}

static void run_schedule(chooser *choose)
{
    struct schedule *schedule = &fixture.latest.schedule;

    scheduler_run(schedule, choose, act);
    host_drop_lock();
    if (schedule->ending != ALL_DONE)
        return;

    peek_all_keys();
    if (fixture.last_version > 0 && schedule->killed) {
        perform((struct command){APPLY, A, fixture.last_version});
        peek_all_keys();
    }

    ratemap_stats stats = read_stats();
    fixture.latest.history.allowed = stats.allowed - fixture.stats.allowed;
    fixture.latest.history.evicted = stats.evicted;
}

const struct run_result *fixture_run(chooser *choose, const int dies_at[CALLERS_MAX])
{
    struct schedule *schedule = &fixture.latest.schedule;

    schedule->callers = fixture.callers;
    memcpy(schedule->dies_at, dies_at, sizeof schedule->dies_at);
    restore_fixture();
    run_schedule(choose);
    return &fixture.latest;
}
