/* The cache of permit summaries must never change a decision, and must save the scan. */
#include "engine/permit_cache.h"
#include "handle/map.h"
#include "support/criterion_helpers.h"
#include "support/race.h"

SUITE(permit_cache);

#define POLICY "algorithm = concurrency\nlimit = %d\nhold = %dms\nkeys = 1"

static void forget(ratemap_policy *policy)
{
    for (size_t i = 0; i < PERMIT_CACHE_LINES; i++)
        shared_increment(&policy->view->block->permit_cache[i].checksum);
}

static uint64_t index_of(ratemap_permit permit)
{
    return low_bits(permit.opaque[PERMIT_NUMBER], PERMIT_INDEX_BITS);
}

static bool are_equal(ratemap_decision a, ratemap_decision b)
{
    return a.allowed == b.allowed && a.remaining == b.remaining && a.debt == b.debt &&
           a.retry_after_ns == b.retry_after_ns && a.reset_after_ns == b.reset_after_ns &&
           a.more_after_ns == b.more_after_ns && index_of(a.permit) == index_of(b.permit);
}

/* What a scan of the array gives, without any cache. */
static struct permit_summary scanned(ratemap_policy *policy, int64_t now)
{
    const struct view *view = policy->view;
    struct slot_ref ref = table_find(&view->table, fingerprint(policy, "key"));

    return permits_count_at(&view->params, view_record(view, ref), (uint64_t)now, (uint64_t)now);
}

static bool matches_scan(ratemap_policy *policy, ratemap_decision got, int64_t now)
{
    struct permit_summary summary = scanned(policy, now);

    return got.limit - got.remaining + got.debt == (double)summary.held &&
           (summary.held == 0 ||
            got.reset_after_ns == (int64_t)(summary.last_expiry_us * NS_PER_US) - now) &&
           (summary.held == 0 || got.debt > 0 ||
            got.more_after_ns == (int64_t)(summary.first_expiry_us * NS_PER_US) - now);
}

enum release_order { OLDEST_FIRST, NEWEST_FIRST, AT_RANDOM, NEVER, ORDERS };

/* Two policies get the same calls, and the second loses its cache before each. */
struct twins {
    ratemap_policy *policies[2];
    ratemap_permit permits[20000][2];
    size_t first, count;
    uint64_t seed;
    int64_t now;
};

static bool take(struct twins *twins, double cost)
{
    uint64_t first_free = scanned(twins->policies[0], twins->now).first_free;
    ratemap_decision got[2];

    for (int i = 0; i < 2; i++) {
        got[i] = check_at(twins->policies[i], "key", cost, twins->now);
        twins->permits[twins->count][i] = got[i].permit;
    }
    twins->count += got[0].allowed;
    return are_equal(got[0], got[1]) && matches_scan(twins->policies[0], got[0], twins->now) &&
           (!got[0].allowed || index_of(got[0].permit) == first_free);
}

static bool change(struct twins *twins, enum release_order order, bool renews)
{
    __typeof__(ratemap_release) *call = renews ? ratemap_renew : ratemap_release;
    size_t count = twins->count - twins->first;
    size_t index = order == OLDEST_FIRST   ? 0
                   : order == NEWEST_FIRST ? count - 1
                                           : random_below(&twins->seed, count);
    ratemap_permit *permits = twins->permits[twins->first + index];
    bool is_same = call(twins->policies[0], permits[0]) == call(twins->policies[1], permits[1]);

    if (!renews && order == OLDEST_FIRST)
        twins->first++;
    else if (!renews)
        memmove(permits, twins->permits[--twins->count], sizeof *twins->permits);
    return is_same;
}

static bool step(struct twins *twins, enum release_order order, bool is_rising)
{
    uint64_t action = random_below(&twins->seed, 200);
    double cost = action % 16 ? 1 : 3;

    twins->now += (int64_t)(random_below(&twins->seed, 4) * random_below(&twins->seed, NS_PER_MS));
    forget(twins->policies[1]);
    if (action < 2) {
        __typeof__(charge_at) *call = action ? charge_at : refund_at;
        return are_equal(call(twins->policies[0], "key", 2, twins->now),
                         call(twins->policies[1], "key", 2, twins->now));
    }
    if (action < 20) {
        ratemap_decision got = peek_at(twins->policies[0], "key", cost, twins->now);
        return are_equal(got, peek_at(twins->policies[1], "key", cost, twins->now)) &&
               matches_scan(twins->policies[0], got, twins->now);
    }
    if (action < (is_rising ? 90 : 130) && order != NEVER && twins->count > twins->first)
        return change(twins, order, action < 30);
    return take(twins, cost);
}

Test(permit_cache, decisions_and_entries_are_those_of_a_scan)
{
    static struct twins twins;

    for (enum release_order order = 0; order < ORDERS; order++) {
        uint64_t most_held = 0;

        twins = (struct twins){{open_policy(POLICY, 200, 900), open_policy(POLICY, 200, 900)},
                               .seed = (uint64_t)order << 32};
        for (int i = 0; i < 2; i++)
            check_at(twins.policies[i], "key", 1, 0);
        for (int i = 0; i < 20000; i++) {
            for (int k = 0; k < 2 && i % 7000 == 6999; k++)
                apply_policy(twins.policies[k], POLICY, i < 7000 ? 150 : 300, i < 7000 ? 300 : 900);
            cr_assert(step(&twins, order, i % 3000 < 2000), "order %d, step %d", order, i);
            most_held = max_u64(most_held, scanned(twins.policies[0], twins.now).held);
        }
        cr_expect_geq(most_held, 150);
    }
}

static ratemap_policy *holding(int count)
{
    ratemap_policy *policy = open_policy(POLICY, 2000, 1000000);

    for (int i = 0; i < count; i++)
        check_at(policy, "key", 1, SECONDS(i) / 1000);
    return policy;
}

/* Changes an entry without changing the state, which only a scan could notice. */
static void erase_entry(ratemap_policy *policy, uint64_t index)
{
    const struct view *view = policy->view;
    struct slot_ref ref = table_find(&view->table, fingerprint(policy, "key"));

    shared_store(&permit_array_at(table_cells(&view->table, ref.slot), index)->tag, 0);
}

Test(permit_cache, a_take_and_a_release_do_not_scan)
{
    ratemap_policy *policy = holding(1000);

    erase_entry(policy, 500);
    for (int i = 0; i < 100; i++) {
        ratemap_decision got = check_at(policy, "key", 1, SECONDS(2 + i));

        cr_assert_eq(got.remaining, 999);
        cr_assert_eq(ratemap_release(policy, got.permit), RATEMAP_OK);
    }
}

Test(permit_cache, a_line_with_any_word_half_written_is_ignored)
{
    for (size_t word = 0; word < PERMIT_LISTS_WORDS; word++) {
        ratemap_policy *policy = holding(100);

        erase_entry(policy, 50);
        for (size_t i = 0; i < PERMIT_CACHE_LINES; i++)
            shared_increment(&policy->view->block->permit_cache[i].words[word]);
        cr_expect_eq(remaining_at(policy, SECONDS(1)), 1901);
    }
}

struct gate {
    ratemap_policy *policy;
    _Atomic int held;
};

#define GATE_LIMIT 150

/* Returns the number of denials. */
static int64_t hold_some(void *context, int index)
{
    struct gate *gate = context;
    ratemap_permit permits[40] = {0};
    uint64_t seed = (uint64_t)index << 32;
    int64_t denials = 0;

    for (size_t i = 0; i < 50000; i++) {
        ratemap_permit *permit = &permits[random_below(&seed, COUNT_OF(permits))];
        ratemap_decision decision;

        if (permit->opaque[PERMIT_NUMBER]) {
            gate->held--;
            if (ratemap_release(gate->policy, *permit) != RATEMAP_OK)
                return RACER_FAILED;
        }
        ratemap_check(gate->policy, "key", 3, 1, &decision);
        *permit = decision.permit;
        denials += !decision.allowed;
        if (decision.allowed && ++gate->held > GATE_LIMIT)
            return RACER_FAILED;
    }
    return denials;
}

Test(permit_cache, racing_processes_hold_exactly_the_limit)
{
    struct gate *gate = shared_memory(sizeof *gate);
    ratemap_decision decision;

    gate->policy = open_policy(POLICY, GATE_LIMIT, 1000000);
    cr_expect_gt(race(PROCESSES, hold_some, gate), 0);
    ratemap_peek(gate->policy, "key", 3, 1, &decision);
    cr_expect_eq(decision.remaining, GATE_LIMIT - gate->held);
}
