/* Tests cluster/lease/lease.h under seeded schedules. Checks run against two syncers that take one
 * key from each other, and any of them may die at any step. support/lease_store.h replaces Redis.
 *
 * An admission may be assigned to any window that its check overlapped. There must be an assignment
 * in which no window exceeds the limit plus one overdraft. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "check/call.h"
#include "cluster/check/from_lease.h"
#include "cluster/lease/lease_entry.h"
#include "concurrency/scheduler/protocol_harness.h"
#include "support/lease_store.h"

#define FINGERPRINT UINT64_C(0x100)
#define SYNCERS     2
#define ROUNDS      8
#define WINDOWS_MAX 64

static struct {
    struct shared_pair slots[2 * GROUP_SLOTS];
    struct lease_record records[2 * GROUP_SLOTS];
    struct policy_block block;
    struct leader_state leader_state;
    shared_word generation;
} shared;

static struct {
    struct view view;
    struct mailbox mailbox;
    struct lease_store redis;
    unsigned term;
    int admitted[WINDOWS_MAX][WINDOWS_MAX]; /* indexed by the start and end windows of a check */
} sim;

static uint64_t admissions, admissions_on_credit;

/* A fixed digest is enough for one key, and lets a build without Redis test credit too. */
const bool key_digest_is_available = true;

struct key_digest key_digest_of(const void *key, size_t length)
{
    (void)key, (void)length;
    return (struct key_digest){{1, 2}};
}

/* The syncers here poll, so they need no refill notices. */
struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost)
{
    (void)view, (void)call, (void)op, (void)cost;
    return (struct mailbox_request){0};
}

uint64_t mailbox_post(const struct mailbox *mailbox, const struct mailbox_request *request,
                      bool is_shared, uint64_t wanted_until)
{
    (void)mailbox, (void)request, (void)is_shared, (void)wanted_until;
    return 0;
}

static uint64_t window_now(void)
{
    return (harness.now - HARNESS_EPOCH_NS) / NS_PER_SECOND;
}

static void advance_clock(void)
{
    scheduler_await(WRITES, CLOCK_AT, 1);
    if (harness_below(20) == 0)
        harness.now += harness_below(NS_PER_SECOND / NS_PER_US) * NS_PER_US;
    shared.leader_state.leadership.state = harness.now | LINK_UP;
}

static void check(void)
{
    struct call call = {
        .action = ACTION_CHECK, .key = "key", .key_len = 3, .fingerprint = FINGERPRINT};
    uint64_t began = window_now();
    struct check_result outcome = lease_decide(&sim.view, &call, THOUSAND, NULL);

    if (outcome.flags != RESULT_FROM_LEASE)
        return;
    sim.admitted[began][window_now()]++;
    admissions++;
    admissions_on_credit += outcome.now == 0;
}

/* Syncers call this too, so that some checks run between a syncer's steps. */
static void check_some(void)
{
    for (uint64_t count = harness_below(4); count > 0; count--) {
        advance_clock();
        check();
    }
}

static uint64_t read_clock(const void *unused)
{
    return clock_now(unused);
}

static enum next_step next_call(struct lease_entry *entry, struct script_args *args)
{
    *args = script_args_for(&sim.view.quota, SYNC_CHECK, THOUSAND);
    return harness_below(2) ? lease_entry_prepare_request(entry, args, 0)
                            : lease_entry_review(entry, args);
}

static void run_syncer(void)
{
    struct lease_owner owner = {&sim.view.quota, &sim.view.table, ++sim.term, 1, .now = read_clock};
    struct lease_entry entry;
    struct script_args args;
    int64_t last_report = 0;

    if (!lease_entry_adopt(&entry, &owner, table_find_or_insert(owner.table, FINGERPRINT)))
        return;
    for (int round = 0; round < ROUNDS; round++) {
        enum next_step next = next_call(&entry, &args);
        if (next == NEXT_GONE)
            return;
        if (next == NEXT_WAIT)
            continue;

        advance_clock();
        struct script_reply reply = lease_store_run(&sim.redis, &args, &last_report, harness.now);
        sim.admitted[window_now()][window_now()] += reply.is_admitted != 0;
        check_some();
        if (harness_below(8) == 0)
            lease_entry_on_no_reply(&entry);
        else
            lease_entry_on_reply(&entry, &reply);
        check_some();
    }
}

/* Time passes before a takeover, and another host uses up the quota. */
static void delay_takeover(void)
{
    struct script_args args = script_args_for(&sim.view.quota, SYNC_CHECK, THOUSAND);

    scheduler_await(WRITES, CLOCK_AT, 1);
    harness.now += harness_below(NS_PER_SECOND / NS_PER_US) * NS_PER_US;
    while (lease_store_run(&sim.redis, &args, &(int64_t){0}, harness.now).is_admitted)
        sim.admitted[window_now()][window_now()]++;
}

static void run_thread(int caller)
{
    if (caller == SYNCERS - 1 && harness_below(4) == 0)
        delay_takeover();
    if (caller < SYNCERS)
        run_syncer();
    for (int i = 0; caller >= SYNCERS && i < ROUNDS; i++)
        check_some();
}

/* Checks Hall's condition. For intervals it is enough to check each run of consecutive windows. */
static void verify_bound(void)
{
    const struct quota *quota = &sim.view.quota;
    uint64_t each = (quota->capacity_milli + quota->sharing.overdraft_milli) / THOUSAND;

    for (uint64_t first = 0; first <= window_now(); first++) {
        uint64_t within = 0;
        for (uint64_t last = first; last <= window_now(); last++) {
            for (uint64_t began = first; began <= last; began++)
                within += (uint64_t)sim.admitted[began][last];
            if (within > each * (last - first + 1))
                harness_fail("more were admitted than the limit and the overdraft");
        }
    }
}

static void run_schedule(void)
{
    uint64_t limit = 1 + harness_below(8), overdraft = harness_below(3),
             lease = 1 + harness_below(3);
    struct policy policy = {
        .algorithm = ALGORITHM_fixed_window,
        .limit = {.count_micro = limit * MILLION, NS_PER_SECOND},
        .sharing = {LEASE_FIXED, FALLBACK_DENY, lease * THOUSAND, overdraft * THOUSAND},
    };

    memset(&shared, 0, sizeof shared);
    memset(&sim, 0, sizeof sim);
    sim.mailbox.leader_state = &shared.leader_state;
    sim.view = (struct view){
        .live_generation = &shared.generation,
        .block = &shared.block,
        .table = table_at(shared.slots, 2, LEASE_RECORD_WORDS, shared.block.claim_counters),
        .mailbox = &sim.mailbox,
        .quota = quota_of(&policy, 1, NULL),
    };
    sim.redis = lease_store_open(&sim.view.quota, harness.now);
    harness_run(SYNCERS + 1 + (int)harness_below(2), run_thread);
    verify_bound();
}

int main(int argc, char **argv)
{
    uint64_t count = harness_run_seeds(argc, argv, run_schedule);

    if (count >= 100 &&
        (admissions_on_credit < count / 2 || admissions - admissions_on_credit < count / 2))
        errx(EXIT_FAILURE, "%" PRIu64 " of %" PRIu64 " admissions were on credit",
             admissions_on_credit, admissions);
    return EXIT_SUCCESS;
}
