#include "concurrency/scheduler/fixture.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "concurrency/scheduler/fake_system.h"
#include "concurrency/scheduler/resettable_heap.h"
#include "handle/map.h"

/* A multiple of the period, so that the first window is a whole one. */
#define START_NS SECONDS(1700000004)

static struct {
    const struct scenario *scenario;
    int callers;
    int last_version; /* that a script applies; 0 if none does */
    char path[64];
    ratemap *maps[CALLERS_MAX + 1]; /* the last is for what comes before and after */
    ratemap_policy *policies[CALLERS_MAX + 1];

    /* As they are when the callers start. */
    char bytes[64 * 1024];
    size_t byte_count;
    struct history history;
    ratemap_stats stats;

    struct performance latest;
} stage;

struct text {
    char text[512];
};

static struct text version_text(int number)
{
    const struct version *version = &stage.scenario->versions[number];
    struct text text;
    char period[8];

    snprintf(period, sizeof period, "%ds", PERIOD_SECONDS);
    snprintf(
        text.text, sizeof text.text,
        "[ratemap]\nclock = system\nregion = %s\n%skeys = %d\nwhen_full = %s\nrecord_keys = %s",
        stage.path, policy_text(version->algorithm, version->count, period, "").text, version->keys,
        stage.scenario->when_full, stage.scenario->records_keys ? "true" : "false");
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
            .flags = stage.scenario->gives_times ? RATEMAP_AT : 0,
            .now_ns = host.now_ns,
        };
    return ratemap_check_all(requests, 2, NULL, call->decisions);
}

static int ask(ratemap_policy *policy, struct call_record *call,
               __typeof__(ratemap_check) *by_clock, __typeof__(ratemap_check_at) *at)
{
    const char *key = key_name(call->command.key);
    bool is_terse = stage.scenario->is_terse && call->caller != NOBODY;
    ratemap_decision *out = is_terse ? NULL : call->decisions;

    if (stage.scenario->gives_times)
        return at(policy, key, 1, call->command.amount, host.now_ns, out);
    return by_clock(policy, key, 1, call->command.amount, out);
}

static int obey(const struct history *history, struct call_record *call)
{
    ratemap_policy *policy = stage.policies[call->caller == NOBODY ? stage.callers : call->caller];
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
    struct history *history = &stage.latest.history;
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
    if (caller != NOBODY)
        host.call_began_ns[caller] = host.now_ns;
    call->status = obey(history, call);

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
    perform_script(stage.scenario->scripts[caller]);
}

static ratemap_stats read_stats(void)
{
    ratemap_stats stats = {.size = sizeof stats};

    ratemap_policy_stats(stage.policies[stage.callers], &stats);
    return stats;
}

static void open_maps(void)
{
    ratemap_error error;

    snprintf(stage.path, sizeof stage.path, "/dev/shm/ratemap-schedules-%d", getpid());
    for (int i = 0; i <= stage.callers; i++) {
        stage.maps[i] = ratemap_open_text(version_text(0).text, &error);
        if (!stage.maps[i])
            errx(EXIT_FAILURE, "%s", error.message);
        stage.policies[i] = ratemap_find(stage.maps[i], "p");

        /* A CPU's first check is timed, which would multiply the schedules and prove nothing. */
        host.cpu = i;
        if (!host.has_one_cpu)
            ratemap_check(stage.policies[i], "-", 1, 0, NULL);
    }
    unlink(stage.path);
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

static void start_moving(void)
{
    struct schedule *schedule = &stage.latest.schedule;

    schedule->callers = 1;
    schedule->dies_at[0] = IMMORTAL;
    host.kills_publisher = true;
    scheduler_run(schedule, only_caller, publish);
    host.kills_publisher = false;
    host_drop_lock();
}

static int last_version_applied(const struct scenario *scenario)
{
    int last = scenario->starts_moving;

    for (int caller = 0; caller < CALLERS_MAX; caller++) {
        for (int i = 0; i < SCRIPT_LENGTH; i++) {
            if (scenario->scripts[caller][i].verb == APPLY)
                last = scenario->scripts[caller][i].amount;
        }
    }
    return last;
}

void stage_set(const struct scenario *scenario)
{
    stage.scenario = scenario;
    stage.callers = scenario_callers(scenario);
    stage.last_version = last_version_applied(scenario);
    host = (struct host){.now_ns = START_NS,
                         .glances_early = scenario->is_terse,
                         .entropy = scenario->entropy,
                         .has_one_cpu = scenario->has_one_cpu};
    open_maps();

    stage.latest.history = (struct history){.instant_count = 1, .instants = {START_NS}};
    for (int i = 0; i < scenario->fillers; i++)
        perform((struct command){CHECK, FILLER + i, scenario->filler_cost});
    perform_script(scenario->before);
    if (scenario->starts_moving)
        start_moving();

    stage.history = stage.latest.history;
    stage.stats = read_stats();
    heap_save();
    stage.byte_count = (size_t)pread(stage.maps[0]->region.fd, stage.bytes, sizeof stage.bytes, 0);
    if (stage.byte_count >= sizeof stage.bytes)
        errx(EXIT_FAILURE, "cannot copy the region");
}

void stage_strike(void)
{
    heap_restore();
    for (int i = 0; i <= stage.callers; i++)
        ratemap_close(stage.maps[i]);
    host_unmap();
    heap_empty();
}

static void rewind_stage(void)
{
    struct history *history = &stage.latest.history;
    int fd = stage.maps[0]->region.fd;

    if ((stage.last_version > 0 && ftruncate(fd, (off_t)stage.byte_count) != 0) ||
        pwrite(fd, stage.bytes, stage.byte_count, 0) != (ssize_t)stage.byte_count)
        err(EXIT_FAILURE, "cannot restore the region");
    heap_restore();
    history->count = stage.history.count;
    history->ends = stage.history.ends;
    history->instant_count = stage.history.instant_count;
    host.now_ns = history->instants[history->instant_count - 1];
}

static void look_at_all_keys(void)
{
    perform((struct command){VERIFY, A, 0});
    for (int key = A; key < FILLER + stage.scenario->fillers; key++)
        perform((struct command){PEEK, key, 1});
}

static void play(chooser *choose)
{
    struct schedule *schedule = &stage.latest.schedule;

    scheduler_run(schedule, choose, act);
    host_drop_lock();
    if (schedule->ending != ALL_DONE)
        return;

    look_at_all_keys();
    if (stage.last_version > 0 && schedule->killed) {
        perform((struct command){APPLY, A, stage.last_version});
        look_at_all_keys();
    }

    ratemap_stats stats = read_stats();
    stage.latest.history.allowed = stats.allowed - stage.stats.allowed;
    stage.latest.history.evicted = stats.evicted;
}

const struct performance *stage_play(chooser *choose, const int dies_at[CALLERS_MAX])
{
    struct schedule *schedule = &stage.latest.schedule;

    schedule->callers = stage.callers;
    memcpy(schedule->dies_at, dies_at, sizeof schedule->dies_at);
    rewind_stage();
    play(choose);
    return &stage.latest;
}
