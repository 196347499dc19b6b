/* Counters with their own expiry. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "algorithm/plain_counter.h"
#include "handle/map.h"
#include "support/named_region.h"
#include "support/records.h"
#include "support/signal_soon.h"

SUITE(plain_counter);

#define HOUR ((int64_t)NS_PER_HOUR)

#define COUNTER(verb, ...) (&(ratemap_counter){sizeof(ratemap_counter), verb, __VA_ARGS__})
#define ADD(...)           COUNTER(RATEMAP_COUNTER_ADD, __VA_ARGS__)
#define SET(...)           COUNTER(RATEMAP_COUNTER_SET, __VA_ARGS__)

static ratemap_policy *open_counters(const char *query)
{
    char url[128];

    snprintf(url, sizeof url, "ratemap://private?%s", query);
    return define(open_url(url), "counter:c");
}

static int count(ratemap_policy *table, const char *key, ratemap_counter *counter)
{
    return ratemap_count(table, key, strlen(key), counter);
}

static ratemap_counter get(ratemap_policy *table, const char *key)
{
    ratemap_counter counter = {.size = sizeof counter};
    int status = count(table, key, &counter);

    cr_assert_eq(status, counter.left_ns != 0 ? RATEMAP_OK : RATEMAP_DENIED);
    return counter;
}

static void advance(const ratemap_policy *table, int64_t ns)
{
    shared_store(&table->view->block->times.latest_given_ns,
                 policy_clock_now(&table->view->policy_clock) + (uint64_t)ns);
}

Test(plain_counter, a_key_expires_by_the_time_that_its_first_addition_gave)
{
    ratemap_policy *table = open_counters("");

    advance(table, HOUR);
    count(table, "short", ADD(.amount = 2, .ttl_ns = HOUR));
    count(table, "long", ADD(.amount = 1, .ttl_ns = 3 * HOUR));
    count(table, "renewed", ADD(.amount = 1, .ttl_ns = HOUR));
    count(table, "permanent", ADD(.amount = -4, .ttl_ns = RATEMAP_NEVER));
    advance(table, HOUR - (int64_t)NS_PER_MS);
    count(table, "short", ADD(.amount = 3, .ttl_ns = HOUR));
    count(table, "renewed", ADD(RATEMAP_COUNTER_RENEW, .ttl_ns = HOUR));
    cr_expect_eq(get(table, "short").value, 5);
    cr_expect_leq(get(table, "short").left_ns, (int64_t)NS_PER_MS);

    advance(table, (int64_t)NS_PER_MS);
    cr_expect_eq(get(table, "short").left_ns, 0);
    cr_expect_eq(get(table, "long").value + get(table, "renewed").value, 2);
    advance(table, HOUR * 24 * 365 * 10);
    cr_expect_eq(get(table, "long").left_ns, 0);
    cr_expect_eq(get(table, "permanent").value, -4);
    cr_expect_eq(get(table, "permanent").left_ns, RATEMAP_NEVER);
}

Test(plain_counter, a_false_condition_or_an_overflow_changes_nothing)
{
    ratemap_policy *table = open_counters("");

    cr_expect_eq(count(table, "k", ADD(RATEMAP_COUNTER_IF_PRESENT, 1, HOUR, .max = 0)),
                 RATEMAP_DENIED);
    cr_expect_eq(count(table, "k", COUNTER(RATEMAP_COUNTER_DELETE, .flags = 0)), RATEMAP_DENIED);
    cr_expect_eq(count(table, "k", ADD(RATEMAP_COUNTER_BOUNDED, 6, HOUR, .max = 5)),
                 RATEMAP_DENIED);
    cr_expect_eq(count(table, "k", SET(.amount = INT32_MAX + INT64_C(1), .ttl_ns = HOUR)),
                 RATEMAP_ERR_RANGE);
    cr_expect_eq(stats_of(table).live_keys, 0);

    cr_expect_eq(count(table, "k", SET(RATEMAP_COUNTER_IF_ABSENT, 5, HOUR, .max = 0)), RATEMAP_OK);
    cr_expect_eq(count(table, "k", SET(RATEMAP_COUNTER_IF_ABSENT, 9, HOUR, .max = 0)),
                 RATEMAP_DENIED);
    cr_expect_eq(count(table, "k", ADD(RATEMAP_COUNTER_BOUNDED, -6, .max = 5)), RATEMAP_DENIED);
    cr_expect_eq(count(table, "k", ADD(.amount = INT64_MAX)), RATEMAP_ERR_RANGE);
    cr_expect_eq(get(table, "k").value, 5);
    cr_expect_eq(count(table, "k", COUNTER(RATEMAP_COUNTER_DELETE, .flags = 0)), RATEMAP_OK);
    cr_expect_eq(get(table, "k").left_ns, 0);

    cr_expect_eq(stats_of(table).allowed, 1);
    cr_expect_eq(stats_of(table).denied, 1);
    cr_expect_str_eq(listed_denials(table->map, NULL), "counter:c k limit 1");
}

Test(plain_counter, every_value_and_expiry_survives_its_encoding)
{
    uint64_t seed = 23;

    for (int i = 0; i < 200000; i++) {
        uint64_t now = random_below(&seed, INT64_MAX - 2 * COUNTER_TTL_MAX_NS);
        uint64_t half = UINT64_C(1) << random_below(&seed, 32);
        uint64_t ttl_ms = (COUNTER_TTL_MAX_NS / NS_PER_MS) >> random_below(&seed, 38);
        struct counter given = {(int64_t)random_below(&seed, 2 * half) - (int64_t)half,
                                ttl_ms * NS_PER_MS, i % 2};
        uint64_t state = plain_encode(given, now);
        struct counter found = plain_decode(state, now);
        bool is_small = given.value >= -(1 << 21) && given.value < 1 << 21;

        cr_assert(found.value == given.value && found.is_set == given.is_set);
        cr_assert(is_small ? given.left_ns - found.left_ns < NS_PER_MS
                           : found.left_ns - given.left_ns < NS_PER_SECOND);
        cr_assert_eq(plain_encode(found, now), state);
        cr_assert_eq(plain_decode(state, now + found.left_ns - 1).left_ns, 1);
        cr_assert_eq(plain_decode(state, now + found.left_ns).left_ns, 0);
    }
}

Test(plain_counter, a_flood_evicts_neither_a_high_count_nor_a_key_that_was_set)
{
    ratemap_policy *table = open_counters("keys=64");

    count(table, "busy", ADD(.amount = 3, .ttl_ns = HOUR));
    count(table, "banned", SET(.amount = 1, .ttl_ns = HOUR));
    for (uint64_t key = 0; key < 20000; key++)
        cr_assert_eq(ratemap_count(table, &key, sizeof key, ADD(.amount = 2, .ttl_ns = 2 * HOUR)),
                     RATEMAP_OK);
    cr_expect_eq(get(table, "busy").value, 3);
    cr_expect_eq(get(table, "banned").value, 1);
    cr_expect_gt(stats_of(table).evicted, 19000);
}

Test(plain_counter, counters_and_limits_refuse_each_others_calls)
{
    ratemap_policy *table = open_counters(""), *limit = define(table->map, "5/h");
    ratemap_request both[] = {request_for(limit, "k", 1), request_for(table, "k", 1)};
    ratemap_error error;

    count(table, "k", ADD(.amount = 7, .ttl_ns = HOUR));
    cr_expect_eq(ratemap_check(table, "k", 1, 1, NULL), RATEMAP_ERR_COUNTER);
    cr_expect_eq(ratemap_charge(table, "k", 1, 1, NULL), RATEMAP_ERR_COUNTER);
    cr_expect_eq(ratemap_refund(table, "k", 1, 1, NULL), RATEMAP_ERR_COUNTER);
    cr_expect_eq(ratemap_check_all(both, 2, NULL, NULL), RATEMAP_ERR_COUNTER);
    cr_expect_eq(ratemap_record_set(table->map, RECORD(RATEMAP_RECORD_BAN, table, "k"), &error),
                 RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(count(limit, "k", ADD(.amount = 1, .ttl_ns = HOUR)), RATEMAP_ERR_COUNTER);
    cr_expect_eq(count(table, "k", ADD(.flags = 16)), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(count(table, "k", ADD(.ttl_ns = -2)), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(count(table, "k", NULL), RATEMAP_ERR_ARGUMENT);
    cr_expect_eq(count(table, "", ADD(.amount = 1)), RATEMAP_ERR_KEY);
    cr_expect_eq(admitted_of(limit, "k", 9), 5);

    cr_expect_eq(key_info(table, "k").used, 7);
    cr_expect_eq(ratemap_reset(table, "k", 1), RATEMAP_OK);
    cr_expect_eq(get(table, "k").left_ns, 0);
}

/* The last racer resizes the table instead. Returns how many of its additions were stored. */
static int64_t add_up_to_5000(void *table, int index)
{
    int64_t stored = 0;

    for (int i = 0; index == RACERS - 1 && i < 20; i++) {
        const char *url = i % 2 ? "ratemap://private?keys=100" : "ratemap://private?keys=200";
        if (ratemap_apply(((ratemap_policy *)table)->map, url, NULL) != RATEMAP_OK)
            return RACER_FAILED;
    }
    for (int i = 0; i < 2000; i++)
        stored += count(table, "k", ADD(RATEMAP_COUNTER_BOUNDED, 1, HOUR, .max = 5000)) == 0;
    return stored;
}

Test(plain_counter, racing_additions_are_exact_while_the_table_is_resized)
{
    for (enum racer_kind kind = PROCESSES; kind <= THREADS; kind++) {
        ratemap_policy *table = open_counters("keys=100");

        cr_expect_eq(race(kind, add_up_to_5000, table), 5000);
        cr_expect_eq(get(table, "k").value, 5000);
    }
}

static _Noreturn void add_until_killed(ratemap_policy *table, atomic_long *done, uint64_t seed)
{
    signal_within(SIGKILL, 300000, &seed);
    for (;; ++*done) {
        count(table, "k", ADD(.amount = 1, .ttl_ns = HOUR));
        count(table, "other", ADD(.amount = 1, .ttl_ns = HOUR));
        ratemap_reset(table, "other", 5);
    }
}

Test(plain_counter, a_killed_process_leaves_at_most_its_last_addition)
{
    ratemap_policy *table = open_counters("keys=8");
    atomic_long *done =
        mmap(NULL, sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    for (uint64_t seed = 1; seed <= 200; seed++) {
        pid_t child = fork();

        if (child == 0)
            add_until_killed(table, done, seed);
        waitpid(child, NULL, 0);

        int64_t value = get(table, "k").value;
        cr_assert(value == *done || value == *done + 1);
        *done = value;
    }
    cr_expect_gt(*done, 0);
    cr_expect_eq(ratemap_verify(table->map, NULL, NULL, NULL), RATEMAP_OK);
}
