/* cluster/lease/lease.h under seeded schedules: the library's checks, and two syncers that take one
 * key from each other, any of which may die at any step. Redis is support/lease_store.h.
 *
 * A check's admission counts in any window that it was under way in. It must be possible to count
 * them so that no window has more than the limit and one overdraft.
 */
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
    struct store redis;
    unsigned term;
    int admitted[WINDOWS_MAX][WINDOWS_MAX]; /* by the windows in which they began and ended */
} world;

static uint64_t admissions, admissions_on_credit;

/* The one key needs no name of its own, so credit is tried even in a build without Redis. */
const bool key_digest_is_available = true;

struct key_digest key_digest_of(const void *key, size_t length)
{
    (void)key, (void)length;
    return (struct key_digest){{1, 2}};
}

/* The syncers here look without being told. */
struct mailbox_request cluster_make_request(const struct view *view, const struct call *call,
                                            enum sync_op op, uint64_t cost)
{
    (void)view, (void)call, (void)op, (void)cost;
    return (struct mailbox_request){0};
}

uint64_t mailbox_post(const struct mailbox *mailbox, const struct mailbox_request *request,
                      uint64_t wanted_until)
{
    (void)mailbox, (void)request, (void)wanted_until;
    return 0;
}

static uint64_t window_now(void)
{
    return (harness.now - HARNESS_EPOCH_NS) / NS_PER_SECOND;
}

static void pass_time(void)
{
    scheduler_await(WRITES, CLOCK_AT, 1);
    if (harness_below(20) == 0)
        harness.now += harness_below(NS_PER_SECOND / NS_PER_US) * NS_PER_US;
    shared.leader_state.post.state = harness.now | LINK_UP;
}

static void check(void)
{
    struct call call = {
        .action = ACTION_CHECK, .key = "key", .key_len = 3, .fingerprint = FINGERPRINT};
    uint64_t began = window_now();
    struct check_result outcome = lease_decide(&world.view, &call, THOUSAND, NULL);

    if (outcome.flags != RESULT_FROM_LEASE)
        return;
    world.admitted[began][window_now()]++;
    admissions++;
    admissions_on_credit += outcome.now == 0;
}

/* By a syncer too, so that some fall between its steps. */
static void check_some(void)
{
    for (uint64_t count = harness_below(4); count > 0; count--) {
        pass_time();
        check();
    }
}

static uint64_t read_clock(const void *unused)
{
    return clock_now(unused);
}

static enum next_step next_order(struct lease_entry *entry, struct script_args *args)
{
    *args = script_args_for(&world.view.quota, SYNC_CHECK, THOUSAND);
    return harness_below(2) ? lease_entry_prepare_request(entry, args, 0)
                            : lease_entry_review(entry, args);
}

static void keep(void)
{
    struct lease_owner owner = {&world.view.quota, &world.view.table, ++world.term, 1,
                                .now = read_clock};
    struct lease_entry entry;
    struct script_args args;
    int64_t last_report = 0;

    if (!lease_entry_adopt(&entry, &owner, lease_find_or_insert(owner.table, FINGERPRINT)))
        return;
    for (int round = 0; round < ROUNDS; round++) {
        enum next_step next = next_order(&entry, &args);
        if (next == NEXT_GONE)
            return;
        if (next == NEXT_WAIT)
            continue;

        pass_time();
        struct script_reply reply = store_run(&world.redis, &args, &last_report, harness.now);
        world.admitted[window_now()][window_now()] += reply.is_admitted != 0;
        check_some();
        if (harness_below(8) == 0)
            lease_entry_on_no_reply(&entry);
        else
            lease_entry_on_reply(&entry, &reply);
        check_some();
    }
}

static void act(int caller)
{
    if (caller < SYNCERS)
        keep();
    for (int i = 0; caller >= SYNCERS && i < ROUNDS; i++)
        check_some();
}

/* Hall's condition, which for intervals needs only the runs of windows. */
static void judge(void)
{
    const struct quota *quota = &world.view.quota;
    uint64_t each = (quota->capacity_milli + quota->sharing.overdraft_milli) / THOUSAND;

    for (uint64_t first = 0; first <= window_now(); first++) {
        uint64_t within = 0;
        for (uint64_t last = first; last <= window_now(); last++) {
            for (uint64_t began = first; began <= last; began++)
                within += (uint64_t)world.admitted[began][last];
            if (within > each * (last - first + 1))
                harness_fail("more were admitted than the limit and the overdraft");
        }
    }
}

static void play(void)
{
    uint64_t limit = 1 + harness_below(8), overdraft = harness_below(3),
             lease = 1 + harness_below(3);
    struct policy policy = {
        .algorithm = ALGORITHM_fixed_window,
        .limit = {.count_micro = limit * MILLION, NS_PER_SECOND},
        .sharing = {LEASE_FIXED, FALLBACK_DENY, lease * THOUSAND, overdraft * THOUSAND},
    };

    memset(&shared, 0, sizeof shared);
    memset(&world, 0, sizeof world);
    world.mailbox.leader_state = &shared.leader_state;
    world.view = (struct view){
        .live_generation = &shared.generation,
        .block = &shared.block,
        .table = table_at(shared.slots, 2, LEASE_RECORD_WORDS, shared.block.claim_counters),
        .mailbox = &world.mailbox,
        .quota = quota_of(&policy, 1),
    };
    world.redis = store_open(&world.view.quota, harness.now);
    harness_run(SYNCERS + 1 + (int)harness_below(2), act);
    judge();
}

int main(int argc, char **argv)
{
    uint64_t count = harness_run_seeds(argc, argv, play);

    if (count >= 100 &&
        (admissions_on_credit < count / 2 || admissions - admissions_on_credit < count / 2))
        errx(EXIT_FAILURE, "%" PRIu64 " of %" PRIu64 " admissions were on credit",
             admissions_on_credit, admissions);
    return EXIT_SUCCESS;
}
