#include "cluster/simulation/simulator.h"

#include <err.h>
#include <stdlib.h>

#include "support/lease_store.h"
#include "support/random.h"

#define TICK_NS     (50 * NS_PER_US)
#define EPOCH_NS    (1800000000 * NS_PER_SECOND)
#define FINGERPRINT UINT64_C(0x100)
#define SLOTS       (2 * GROUP_SLOTS)

enum phase { IDLE, ORDER_ON_ITS_WAY, REPLY_ON_ITS_WAY };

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
    const struct setting *setting;
    uint64_t seed;
    uint64_t now;
    struct quota quota;
    struct store redis, exact;
    struct claim_counter tickets[CLAIM_COUNTERS];
    struct host *hosts;
    uint64_t *due_ns; /* apart from the hosts, as every tick reads them all */
    uint64_t window, admitted_in_window;
    struct result result;
} world;

static uint64_t read_clock(const void *clock)
{
    return *(const uint64_t *)clock;
}

static bool is_faulty(void)
{
    return world.setting->fault_odds && random_below(&world.seed, world.setting->fault_odds) == 0;
}

static void admit(void)
{
    uint64_t limit = world.setting->limit, window = world.now / NS_PER_SECOND;
    uint64_t minted = limit + scale_by(limit, world.now - EPOCH_NS, NS_PER_SECOND);

    world.admitted_in_window = window == world.window ? world.admitted_in_window + 1 : 1;
    world.window = window;
    world.result.admitted++;
    world.result.overshoot =
        max_u64(world.result.overshoot, world.quota.has_windows
                                            ? subtract_or_zero(world.admitted_in_window, limit)
                                            : subtract_or_zero(world.result.admitted, minted));
}

static void set_due(const struct host *host, uint64_t due_ns)
{
    world.due_ns[host - world.hosts] = due_ns;
}

static void adopt(struct host *host)
{
    if (!host->has_entry)
        host->has_entry = lease_entry_adopt(&host->entry, &host->owner,
                                            lease_find_or_insert(&host->table, FINGERPRINT));
}

static void follow(struct host *host, enum next_step next)
{
    host->has_entry = next != NEXT_GONE;
    host->phase = next == NEXT_SEND ? ORDER_ON_ITS_WAY : IDLE;
    world.result.calls += next == NEXT_SEND;
    set_due(host, next == NEXT_SEND   ? world.now + ONE_WAY_NS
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
        world.result.denied += result == SPEND_DENIED;
        if (result != SPEND_UNKNOWN)
            continue;
        host->args = script_args_for(&world.quota, SYNC_CHECK, THOUSAND);
        follow(host,
               lease_entry_prepare_request(&host->entry, &host->args, host->queued * THOUSAND));
    }
}

static void check(struct host *host)
{
    struct slot_ref place = lease_find_or_insert(&host->table, FINGERPRINT);
    struct lease_snapshot seen = lease_read(&host->table, place);
    uint64_t state;

    seen.now = world.now;
    enum spend_result result =
        lease_spend(&world.quota, seen, THOUSAND, world.quota.sharing.overdraft_milli, &state);
    world.result.denied += result == SPEND_DENIED;
    if (result == SPEND_UNKNOWN) {
        world.result.waited++;
        host->queued++;
        serve_queue(host);
    }
    if (result != SPEND_OK && result != SPEND_ON_CREDIT)
        return;

    bool notifies = lease_needs_refill(state);
    place.slot->state = notifies ? state | LEASE_ASKED : state;
    admit();
    if (notifies && host->phase == IDLE)
        set_due(host, world.now);
}

static void replace_syncer(struct host *host)
{
    host->owner.term = host->owner.term % LEASE_TERMS + 1;
    host->has_entry = false;
    adopt(host);
}

static void run_order(struct host *host)
{
    if (is_faulty()) {
        host->reply.now_us = 0;
    } else {
        host->reply = store_run(&world.redis, &host->args, &host->last_report, world.now);
        if (host->reply.is_admitted)
            admit();
        world.result.denied += host->args.cost > 0 && !host->reply.is_admitted;
    }
    host->phase = REPLY_ON_ITS_WAY;
    set_due(host, world.now + ONE_WAY_NS);
}

static void take_reply(struct host *host)
{
    if (host->reply.now_us == 0 || is_faulty())
        lease_entry_on_no_reply(&host->entry);
    else if (is_faulty())
        replace_syncer(host);
    else
        lease_entry_on_reply(&host->entry, &host->reply);
    follow(host, NEXT_WAIT);
    serve_queue(host);
}

static void wake(struct host *host)
{
    if (host->phase == ORDER_ON_ITS_WAY) {
        run_order(host);
    } else if (host->phase == REPLY_ON_ITS_WAY) {
        take_reply(host);
    } else {
        adopt(host);
        follow(host, lease_entry_review(&host->entry, &host->args));
    }
}

static struct host *pick_host(void)
{
    const struct setting *setting = world.setting;

    if (setting->shape == MOVING)
        return &world.hosts[(world.now - EPOCH_NS) / setting->stay_ns % setting->hosts];
    if (setting->shape == SKEWED && random_below(&world.seed, 10) > 0)
        return &world.hosts[0];
    return &world.hosts[random_below(&world.seed, setting->hosts)];
}

static void tick(void)
{
    struct script_args one = script_args_for(&world.quota, SYNC_CHECK, THOUSAND);
    uint64_t due = scale_by(world.setting->offered, world.now - EPOCH_NS, NS_PER_SECOND);

    for (; world.result.offered < due; world.result.offered++) {
        world.result.quota += (uint64_t)store_run(&world.exact, &one, NULL, world.now).is_admitted;
        check(pick_host());
    }
    for (uint64_t i = 0; i < world.setting->hosts; i++) {
        if (world.due_ns[i] <= world.now)
            wake(&world.hosts[i]);
    }
}

static struct quota quota_for(const struct setting *setting)
{
    struct policy policy = {
        .algorithm = setting->algorithm,
        .limit = {setting->limit * MILLION, NS_PER_SECOND, setting->limit * THOUSAND, 0},
        .sharing = {setting->lease ? LEASE_FIXED : LEASE_AUTO, FALLBACK_DENY,
                    setting->lease * THOUSAND, setting->overdraft * THOUSAND},
    };
    return quota_of(&policy, setting->hosts);
}

struct result simulate(const struct setting *setting)
{
    world.setting = setting;
    world.seed = setting->seed << 32;
    world.now = EPOCH_NS;
    world.quota = quota_for(setting);
    world.redis = world.exact = store_open(&world.quota, world.now);
    world.hosts = calloc(setting->hosts, sizeof *world.hosts);
    world.due_ns = calloc(setting->hosts, sizeof *world.due_ns);
    world.window = 0;
    world.result = (struct result){0};
    if (!world.hosts || !world.due_ns)
        errx(EXIT_FAILURE, "out of memory");

    for (struct host *host = world.hosts; host < world.hosts + setting->hosts; host++) {
        host->table = table_at(host->slots, 2, LEASE_RECORD_WORDS, world.tickets);
        host->owner = (struct lease_owner){&world.quota,      &host->table,       1, 1,
                                           .now = read_clock, .clock = &world.now};
        set_due(host, UINT64_MAX);
    }
    for (; world.now < EPOCH_NS + setting->seconds * NS_PER_SECOND; world.now += TICK_NS)
        tick();
    free(world.due_ns);
    free(world.hosts);
    return world.result;
}
