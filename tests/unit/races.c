#include <inttypes.h>

#include "support/race.h"
#include "support/support.h"

/* The longest takes most of a minute on a busy machine, and more under a sanitizer. */
TestSuite(races, .fini = clean_up, .timeout = 600);

#define ONE_KEY_LIMIT 16000
#define FRESH_KEYS    100000

struct course {
    ratemap_policy *policy;
    uint64_t first_key;
    int64_t now_ns; /* negative: by the clock */
    uint64_t keys;
    uint64_t checks;
};

/* All take the keys in one order, so that whoever catches up meets the leader on the same key. */
static int64_t run_course(void *context, int index)
{
    const struct course *course = context;
    int64_t admitted = 0;

    for (uint64_t i = 0; i < course->checks; i++) {
        ratemap_decision decision, *out = index % 2 ? &decision : NULL;
        uint64_t key = course->first_key + i % course->keys;
        int status = course->now_ns < 0 ? ratemap_check(course->policy, &key, sizeof key, 1, out)
                                        : check_number(course->policy, key, course->now_ns, out);
        if (status < 0)
            return RACER_FAILED;
        admitted += status == RATEMAP_OK;
    }
    return admitted;
}

static void expect_admitted(enum racer_kind kind, size_t algorithm, struct course course,
                            int64_t expected)
{
    int64_t admitted = race(kind, run_course, &course);
    cr_expect_eq(admitted, expected, "%s admitted %" PRId64, algorithms[algorithm]->name, admitted);
}

static void race_on_one_key(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        /* A check reads every permit that is held. */
        int limit = algorithms[algorithm]->permits ? ONE_KEY_LIMIT / 8 : ONE_KEY_LIMIT;
        ratemap_policy *policy = open_algorithm(algorithm, limit, "366d", "keys = 1");
        for (uint64_t key = 0; key < 8; key++)
            expect_admitted(kind, algorithm, (struct course){policy, key, -1, 1, (uint64_t)limit},
                            limit);
    }
}

static void race_on_fresh_keys(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "366d", "keys = 100k");
        expect_admitted(kind, algorithm, (struct course){policy, 0, -1, FRESH_KEYS, FRESH_KEYS},
                        FRESH_KEYS);
    }
}

/* After two rounds no slot is vacant. Each round's keys are half new, and half expired. */
static void race_on_expired_slots(enum racer_kind kind)
{
    FOR_ALGORITHMS (algorithm) {
        ratemap_policy *policy = open_algorithm(algorithm, 1, "m", "keys = 100k");
        for (uint64_t round = 0; round < 6; round++) {
            struct course course = {policy, round * FRESH_KEYS / 2, DAYS(round), FRESH_KEYS,
                                    FRESH_KEYS};
            expect_admitted(kind, algorithm, course, FRESH_KEYS);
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

#define LAP_LIMIT     23
#define LAP_WINDOW_NS ((int64_t)NS_PER_MS)
#define LAP_ADMITS    400

struct admission {
    int64_t began_ns;
    int64_t ended_ns;
    int64_t cost;
};

struct laps {
    ratemap *map;
    struct admission admissions[RACERS * LAP_ADMITS];
};

static int64_t lap_the_ring(void *context, int index)
{
    struct laps *laps = context;
    ratemap_policy *policy = ratemap_find(laps->map, "p");

    for (int i = 0; i < LAP_ADMITS;) {
        struct admission admission = {.began_ns = ratemap_now(laps->map), .cost = 1 + i % 3};
        int status = ratemap_check(policy, "key", 3, (double)admission.cost, NULL);
        admission.ended_ns = ratemap_now(laps->map);
        if (status == RATEMAP_OK)
            laps->admissions[index * LAP_ADMITS + i++] = admission;
    }
    return 0;
}

/* Counts only calls that lie wholly inside a window, so the verdict does not depend on speed. */
Test(races, a_log_that_is_lapped_by_the_clock_never_holds_more_than_n)
{
    struct laps *laps = shared_memory(sizeof *laps);
    const struct admission *all = laps->admissions, *end = all + COUNT_OF(laps->admissions);
    int64_t most = 0;

    laps->map = open_text("[policy p]\nalgorithm = sliding-log\nlimit = %d/1ms", LAP_LIMIT);
    race(PROCESSES, lap_the_ring, laps);
    for (const struct admission *first = all; first < end; first++) {
        int64_t inside = 0;
        for (const struct admission *other = all; other < end; other++) {
            if (other->began_ns >= first->began_ns &&
                other->ended_ns < first->began_ns + LAP_WINDOW_NS)
                inside += other->cost;
        }
        most = inside > most ? inside : most;
    }
    cr_expect(most > 0 && most <= LAP_LIMIT, "%" PRId64, most);
}
