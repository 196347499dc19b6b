/* Applies that race with checks from several multi-threaded processes. */

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(apply_races);

#define CHECKERS            4
#define THREADS_PER_CHECKER 2
#define KEYS_AT_ONCE        3
#define KEYS_MAX            4000
#define LIMIT_MAX           12

/* The time is fixed, so a key's total admissions must fit its highest limit. Each apply activates
 * new keys, so that inserts and charges are always both in progress. */
struct load {
    const char *path;
    ratemap *map;
    int64_t now_ns;
    _Atomic uint64_t first_key;
    _Atomic bool is_done;
    _Atomic int errors;
    _Atomic uint64_t allowed;
    _Atomic uint64_t denied;
    _Atomic int admitted[KEYS_MAX];
    pid_t checkers[CHECKERS];
};

static struct text policy_version(const struct load *load, size_t algorithm, int limit, int keys)
{
    char more[32];

    snprintf(more, sizeof more, "keys = %d", keys);
    return region_text(load->path, policy_text(algorithm, limit, endless_period(), more).text);
}

static struct text first_version(const struct load *load)
{
    return policy_version(load, ALGORITHM_token_bucket, LIMIT_MAX, KEYS_MAX);
}

static struct text random_version(const struct load *load, uint64_t *seed)
{
    size_t algorithm = random_below(seed, KEY_ALGORITHMS);
    int limit = 1 + (int)random_below(seed, LIMIT_MAX);
    return policy_version(load, algorithm, limit, KEYS_MAX + (int)random_below(seed, KEYS_MAX));
}

static void check_key(struct load *load, ratemap_policy *policy, uint64_t key)
{
    ratemap_decision decision;
    int status = check_number(policy, key, load->now_ns, key % 2 ? &decision : NULL);

    load->errors += status < 0;
    load->admitted[key] += status == RATEMAP_OK;
    ++*(status == RATEMAP_OK ? &load->allowed : &load->denied);
}

static void *keep_checking(void *context)
{
    struct load *load = context;
    ratemap_policy *policy = ratemap_find(load->map, "p");
    uint64_t seed = (uint64_t)gettid() << 32;

    for (int i = 0; !load->is_done; i++) {
        uint64_t end = load->first_key + KEYS_AT_ONCE;
        check_key(load, policy, end - 1 - random_below(&seed, i % 2 ? end : KEYS_AT_ONCE));
        if (i % 16 == 0)
            sched_yield();
    }
    return NULL;
}

static uint64_t mapped_bytes(const char *path)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t bytes = 0;

    for (char line[512]; maps && fgets(line, sizeof line, maps);) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
        bytes += strstr(line, path) ? end - start : 0;
    }
    if (maps)
        fclose(maps);
    return bytes;
}

static bool run_checker(struct load *load)
{
    uint64_t mapped = mapped_bytes(load->path);
    pthread_t threads[THREADS_PER_CHECKER];

    for (int i = 0; i < THREADS_PER_CHECKER; i++) {
        if (pthread_create(&threads[i], NULL, keep_checking, load) != 0)
            return false;
    }
    for (int i = 0; i < THREADS_PER_CHECKER; i++)
        pthread_join(threads[i], NULL);
    check_key(load, ratemap_find(load->map, "p"), 0);
    return mapped > 0 && mapped_bytes(load->path) == mapped;
}

static struct load *start_load(void)
{
    struct load *load = shared_memory(sizeof *load);

    scratch_under("/dev/shm");
    load->path = scratch_path("region");
    load->map = open_text("%s", first_version(load).text);
    load->now_ns = ratemap_now(load->map);
    check_key(load, ratemap_find(load->map, "p"), 0);
    for (int i = 0; i < CHECKERS; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || !run_checker(load));
        load->checkers[i] = child;
    }
    return load;
}

/* Restores the first policy. Each key must then be admitted exactly the rest of its limit. */
static void finish_load(struct load *load, uint64_t first_bytes)
{
    ratemap_policy *policy = ratemap_find(load->map, "p");
    int status, wrong = 0;

    cr_expect_eq(ratemap_apply_text(NULL, first_version(load).text, NULL), RATEMAP_OK);
    load->is_done = true;
    for (int i = 0; i < CHECKERS; i++)
        cr_expect(waitpid(load->checkers[i], &status, 0) > 0 && status == 0,
                  "a checker crashed, or kept a mapping");

    for (uint64_t key = 0; key < KEYS_MAX; key++) {
        for (int i = 0; i <= LIMIT_MAX; i++)
            check_key(load, policy, key);
        wrong += load->admitted[key] != LIMIT_MAX;
    }
    cr_expect_eq(wrong, 0, "%d keys got more or less than their limit", wrong);
    cr_expect_eq(load->errors, 0);
    cr_expect_eq(allocated_bytes(load->path), first_bytes);

    ratemap_stats stats = stats_of(policy);
    cr_expect(stats.allowed == load->allowed && stats.denied == load->denied && !stats.evicted);
}

/* Ensures that checks run between the applies, even on a busy machine. */
static void await_checks(const struct load *load, uint64_t count)
{
    for (uint64_t end = load->allowed + load->denied + count; load->allowed + load->denied < end;)
        usleep(100);
}

Test(apply_races, a_thousand_applies_lose_no_count_and_leak_no_memory)
{
    struct load *load = start_load();
    uint64_t bytes = allocated_bytes(load->path), seed = 0;
    int failures = 0;

    for (int i = 0; i < 1000; i++) {
        failures += ratemap_apply_text(i % 2 ? load->map : NULL, random_version(load, &seed).text,
                                       NULL) != 0;
        load->first_key += KEYS_AT_ONCE;
        if (i % 10 == 0)
            await_checks(load, 500);
    }
    cr_expect_eq(failures, 0);
    cr_expect_gt(load->allowed, KEYS_MAX);
    finish_load(load, bytes);
}

static _Noreturn void keep_applying(struct load *load, uint64_t seed)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        load->errors += ratemap_apply_text(load->map, random_version(load, &seed).text, NULL) != 0;
}

Test(apply_races, applies_that_are_stopped_and_killed_lose_no_count)
{
    struct load *load = start_load();
    uint64_t bytes = allocated_bytes(load->path), seed = 0;

    for (int i = 0; i < 200; i++) {
        pid_t applier = fork();
        if (applier == 0)
            keep_applying(load, (uint64_t)i << 32);
        cr_assert_gt(applier, 0);
        usleep((useconds_t)random_below(&seed, 15000));
        kill(applier, SIGSTOP);
        load->first_key += UINT64_C(6) * KEYS_AT_ONCE;
        for (uint64_t before = load->denied; load->denied < before + 100 && !load->errors;)
            usleep(100);
        kill(applier, SIGKILL);
        waitpid(applier, NULL, 0);
    }
    finish_load(load, bytes);
}
