/* Many processes or threads that check at once must be admitted exactly the limit. */
#include <inttypes.h>

#include "support/criterion_helpers.h"
#include "support/race.h"

/* The longest takes most of a minute on a busy machine, and more under a sanitizer. */
TestSuite(races, .fini = clean_up, .timeout = 600);

#define ONE_KEY_LIMIT 16000
#define FRESH_KEYS    100000

struct workload {
    ratemap_policy *policy;
    uint64_t first_key;
    int64_t now_ns; /* negative to use the clock */
    uint64_t keys;
    uint64_t checks;
};

/* All racers check the keys in the same order, so a faster one catches up and contends on a key. */
static int64_t run_workload(void *context, int index)
{
    const struct workload *workload = context;
    int64_t admitted = 0;

    for (uint64_t i = 0; i < workload->checks; i++) {
        ratemap_decision decision, *out = index % 2 ? &decision : NULL;
        uint64_t key = workload->first_key + i % workload->keys;
        int status = workload->now_ns < 0
                         ? ratemap_check(workload->policy, &key, sizeof key, 1, out)
                         : check_number(workload->policy, key, workload->now_ns, out);
        if (status < 0)
            return RACER_FAILED;
        admitted += status == RATEMAP_OK;
    }
    return admitted;
}

static void expect_admitted(enum racer_kind kind, size_t algorithm, struct workload workload,
                            int64_t expected)
{
    int64_t admitted = race(kind, run_workload, &workload);
    cr_expect_eq(admitted, expected, "%s admitted %" PRId64, algorithms[algorithm]->name, admitted);
}

static void race_on_one_key(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        /* A check reads every permit that is held. */
        int limit = algorithms[algorithm]->permits ? ONE_KEY_LIMIT / 8 : ONE_KEY_LIMIT;
        ratemap_policy *policy = open_algorithm(algorithm, limit, endless_period(), "keys = 1");
        for (uint64_t key = 0; key < 8; key++)
            expect_admitted(kind, algorithm, (struct workload){policy, key, -1, 1, (uint64_t)limit},
                            limit);
    }
}

static void race_on_fresh_keys(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, endless_period(), "keys = 100k");
        expect_admitted(kind, algorithm, (struct workload){policy, 0, -1, FRESH_KEYS, FRESH_KEYS},
                        FRESH_KEYS);
    }
}

/* After two rounds no slot is empty. In each round half the keys are new and half have expired. */
static void race_on_expired_slots(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "keys = 100k");
        for (uint64_t round = 0; round < 6; round++) {
            struct workload workload = {policy, round * FRESH_KEYS / 2, DAYS(round), FRESH_KEYS,
                                        FRESH_KEYS};
            expect_admitted(kind, algorithm, workload, FRESH_KEYS);
        }
    }
}

Test(races, processes_on_one_key_get_exactly_the_limit)
{
    race_on_one_key(PROCESSES);
}

Test(races, threads_on_one_key_get_exactly_the_limit)
{
    race_on_one_key(THREADS);
}

Test(races, processes_insert_each_fresh_key_once)
{
    race_on_fresh_keys(PROCESSES);
}

Test(races, threads_insert_each_fresh_key_once)
{
    race_on_fresh_keys(THREADS);
}

Test(races, processes_reuse_expired_slots_once_for_each_key)
{
    race_on_expired_slots(PROCESSES);
}

Test(races, threads_reuse_expired_slots_once_for_each_key)
{
    race_on_expired_slots(THREADS);
}

/* Returns what it was charged and did not refund. */
static int64_t charge_and_refund(void *policy, int index)
{
    uint64_t seed = (uint64_t)index << 32;
    int64_t kept = 0;

    for (int i = 0; i < 30000; i++) {
        int64_t cost = 1 + (int64_t)random_below(&seed, 4);
        if (ratemap_check_at(policy, "key", 3, (double)cost, i, NULL) != RATEMAP_OK)
            continue;
        if (i % 1000 == 0)
            kept += cost;
        else
            ratemap_refund_at(policy, "key", 3, (double)cost, i, NULL);
    }
    return kept;
}

Test(races, charges_and_refunds_add_up)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1000, "366d", "keys = 1");
        int64_t kept = race(PROCESSES, charge_and_refund, policy);

        cr_expect_gt(kept, 0);
        cr_expect_eq((int64_t)peek_at(policy, "key", 1, 0).remaining, 1000 - kept, "%s",
                     algorithms[algorithm]->name);
    }
}

#define WRAP_LIMIT     23
#define WRAP_WINDOW_NS ((int64_t)NS_PER_MS)
#define WRAP_ADMITS    400

struct admission {
    int64_t began_ns;
    int64_t ended_ns;
    int64_t cost;
};

struct admission_log {
    ratemap *map;
    struct admission admissions[RACERS * WRAP_ADMITS];
};

static int64_t record_admissions(void *context, int index)
{
    struct admission_log *log = context;
    ratemap_policy *policy = ratemap_find(log->map, "p");

    for (int i = 0; i < WRAP_ADMITS;) {
        struct admission admission = {.began_ns = ratemap_now(log->map), .cost = 1 + i % 3};
        int status = ratemap_check(policy, "key", 3, (double)admission.cost, NULL);
        admission.ended_ns = ratemap_now(log->map);
        if (status == RATEMAP_OK)
            log->admissions[index * WRAP_ADMITS + i++] = admission;
    }
    return 0;
}

/* Counts only calls that lie entirely inside a window, so the result does not depend on speed. */
Test(races, a_log_whose_ring_wraps_many_times_never_admits_more_than_its_limit)
{
    struct admission_log *log = shared_memory(sizeof *log);
    const struct admission *all = log->admissions, *end = all + COUNT_OF(log->admissions);
    int64_t most = 0;

    log->map = open_text("[policy p]\nalgorithm = sliding-log\nlimit = %d/1ms", WRAP_LIMIT);
    race(PROCESSES, record_admissions, log);
    for (const struct admission *first = all; first < end; first++) {
        int64_t inside = 0;
        for (const struct admission *other = all; other < end; other++) {
            if (other->began_ns >= first->began_ns &&
                other->ended_ns < first->began_ns + WRAP_WINDOW_NS)
                inside += other->cost;
        }
        most = inside > most ? inside : most;
    }
    cr_expect(most > 0 && most <= WRAP_LIMIT, "%" PRId64, most);
}
