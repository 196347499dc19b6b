#include "cluster/simulation/simulator.h"

#include <err.h>
#include <stdlib.h>

#include "support/lease_store.h"
#include "support/random.h"
#include "support/require.h"

#define TICK_NS     (50 * NS_PER_US)
#define EPOCH_NS    (1800000000 * NS_PER_SECOND)
#define FINGERPRINT UINT64_C(0x100)
#define SLOTS       (2 * GROUP_SLOTS)

enum phase { IDLE, CALL_IN_FLIGHT, REPLY_IN_FLIGHT };

struct host {
    struct shared_pair slots[SLOTS];
    struct lease_record records[SLOTS];
    struct table table;
    struct lease_owner owner;
    struct lease_entry entry;
    bool has_entry;
    uint64_t queued;

    enum phase phase;
    struct script_args args;
    struct script_reply reply;
    int64_t last_report;
};

static struct {
    struct claim_counter claim_counters[CLAIM_COUNTERS];
    const struct scenario *scenario;
    uint64_t seed;
    uint64_t now;
    struct quota quota;
    struct lease_store redis, exact;
    struct host *hosts;
    uint64_t *due_ns; /* kept outside `hosts` for speed, because every tick reads them all */
    uint64_t window, admitted_in_window;
    struct result result;
} sim;

static uint64_t read_clock(const void *clock)
{
    return *(const uint64_t *)clock;
}

static bool is_faulty(void)
{
    return sim.scenario->fault_odds && random_below(&sim.seed, sim.scenario->fault_odds) == 0;
}

static void admit(void)
{
    uint64_t limit = sim.scenario->limit, window = sim.now / NS_PER_SECOND;
    uint64_t allowance = limit + scale_by(limit, sim.now - EPOCH_NS, NS_PER_SECOND);

    sim.admitted_in_window = window == sim.window ? sim.admitted_in_window + 1 : 1;
    sim.window = window;
    sim.result.admitted++;
    sim.result.overshoot =
        max_u64(sim.result.overshoot, sim.quota.has_windows
                                          ? subtract_or_zero(sim.admitted_in_window, limit)
                                          : subtract_or_zero(sim.result.admitted, allowance));
}

static void set_due(const struct host *host, uint64_t due_ns)
{
    sim.due_ns[host - sim.hosts] = due_ns;
}

static void adopt(struct host *host)
{
    if (!host->has_entry)
        host->has_entry = lease_entry_adopt(&host->entry, &host->owner,
                                            table_find_or_insert(&host->table, FINGERPRINT));
}

static void apply_next_step(struct host *host, enum next_step next)
{
    host->has_entry = next != NEXT_GONE;
    host->phase = next == NEXT_SEND ? CALL_IN_FLIGHT : IDLE;
    sim.result.calls += next == NEXT_SEND;
    set_due(host, next == NEXT_SEND   ? sim.now + ONE_WAY_NS
                  : next == NEXT_WAIT ? host->entry.due_ns
                                      : UINT64_MAX);
}

static void serve_queue(struct host *host)
{
    while (host->phase == IDLE && host->queued > 0) {
        struct lease_snapshot seen;

        adopt(host);
        host->queued--;
        enum spend_result result = lease_entry_spend(&host->entry, SYNC_CHECK, THOUSAND, &seen);
        if (result == SPEND_OK)
            admit();
        sim.result.denied += result == SPEND_DENIED;
        if (result != SPEND_UNKNOWN)
            continue;
        host->args = script_args_for(&sim.quota, SYNC_CHECK, THOUSAND);
        apply_next_step(
            host, lease_entry_prepare_request(&host->entry, &host->args, host->queued * THOUSAND));
    }
}

static void check(struct host *host)
{
    struct slot_ref place = table_find_or_insert(&host->table, FINGERPRINT);
    REQUIRE(place.slot);

    struct lease_snapshot seen = lease_read(&host->table, place);
    uint64_t state;

    seen.now = sim.now;
    enum spend_result result =
        lease_spend(&sim.quota, seen, THOUSAND, sim.quota.sharing.overdraft_milli, &state);
    sim.result.denied += result == SPEND_DENIED;
    if (result == SPEND_UNKNOWN) {
        sim.result.waited++;
        host->queued++;
        serve_queue(host);
    }
    if (result != SPEND_OK && result != SPEND_ON_CREDIT)
        return;

    bool notifies = lease_needs_refill(state);
    place.slot->state = notifies ? state | LEASE_ASKED : state;
    admit();
    if (notifies && host->phase == IDLE)
        set_due(host, sim.now);
}

static void replace_syncer(struct host *host)
{
    host->owner.term = host->owner.term % LEASE_TERMS + 1;
    host->has_entry = false;
    adopt(host);
}

static void run_script(struct host *host)
{
    if (is_faulty()) {
        host->reply.now_us = 0;
    } else {
        host->reply = lease_store_run(&sim.redis, &host->args, &host->last_report, sim.now);
        if (host->reply.is_admitted)
            admit();
        sim.result.denied += host->args.cost > 0 && !host->reply.is_admitted;
    }
    host->phase = REPLY_IN_FLIGHT;
    set_due(host, sim.now + ONE_WAY_NS);
}

static void take_reply(struct host *host)
{
    if (host->reply.now_us == 0 || is_faulty())
        lease_entry_on_no_reply(&host->entry);
    else if (is_faulty())
        replace_syncer(host);
    else
        lease_entry_on_reply(&host->entry, &host->reply);
    apply_next_step(host, NEXT_WAIT);
    serve_queue(host);
}

static void wake(struct host *host)
{
    if (host->phase == CALL_IN_FLIGHT) {
        run_script(host);
    } else if (host->phase == REPLY_IN_FLIGHT) {
        take_reply(host);
    } else {
        adopt(host);
        apply_next_step(host, lease_entry_review(&host->entry, &host->args));
    }
}

static struct host *pick_host(void)
{
    const struct scenario *scenario = sim.scenario;

    if (scenario->shape == MOVING)
        return &sim.hosts[(sim.now - EPOCH_NS) / scenario->stay_ns % scenario->hosts];
    if (scenario->shape == SKEWED && random_below(&sim.seed, 10) > 0)
        return &sim.hosts[0];
    return &sim.hosts[random_below(&sim.seed, scenario->hosts)];
}

static void tick(void)
{
    struct script_args one = script_args_for(&sim.quota, SYNC_CHECK, THOUSAND);
    uint64_t due = scale_by(sim.scenario->offered, sim.now - EPOCH_NS, NS_PER_SECOND);

    for (; sim.result.offered < due; sim.result.offered++) {
        sim.result.quota += (uint64_t)lease_store_run(&sim.exact, &one, NULL, sim.now).is_admitted;
        check(pick_host());
    }
    for (uint64_t i = 0; i < sim.scenario->hosts; i++) {
        if (sim.due_ns[i] <= sim.now)
            wake(&sim.hosts[i]);
    }
}

static struct quota quota_for(const struct scenario *scenario)
{
    struct policy policy = {
        .algorithm = scenario->algorithm,
        .limit = {scenario->limit * MILLION, NS_PER_SECOND, scenario->limit * THOUSAND, 0},
        .sharing = {scenario->lease ? LEASE_FIXED : LEASE_AUTO, FALLBACK_DENY,
                    scenario->lease * THOUSAND, scenario->overdraft * THOUSAND},
    };
    return quota_of(&policy, scenario->hosts, NULL);
}

struct result simulate(const struct scenario *scenario)
{
    sim.scenario = scenario;
    sim.seed = scenario->seed << 32;
    sim.now = EPOCH_NS;
    sim.quota = quota_for(scenario);
    sim.redis = sim.exact = lease_store_open(&sim.quota, sim.now);
    sim.hosts = calloc(scenario->hosts, sizeof *sim.hosts);
    sim.due_ns = calloc(scenario->hosts, sizeof *sim.due_ns);
    sim.window = 0;
    sim.result = (struct result){0};
    if (!sim.hosts || !sim.due_ns)
        errx(EXIT_FAILURE, "out of memory");

    for (struct host *host = sim.hosts; host < sim.hosts + scenario->hosts; host++) {
        host->table = table_at(host->slots, 2, LEASE_RECORD_WORDS, sim.claim_counters);
        host->owner = (struct lease_owner){&sim.quota, &host->table,      1,
                                           1,          .now = read_clock, .clock = &sim.now};
        set_due(host, UINT64_MAX);
    }
    for (; sim.now < EPOCH_NS + scenario->seconds * NS_PER_SECOND; sim.now += TICK_NS)
        tick();
    free(sim.due_ns);
    free(sim.hosts);
    return sim.result;
}
