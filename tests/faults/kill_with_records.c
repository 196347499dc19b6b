/* Stops and kills processes while they use and change overrides, credits and bans.
 *
 * Each round has two workers and an operator, which sets, clears, grants, applies and saves. Their
 * own timers stop or kill them at an arbitrary instruction. Afterwards each key's usage and spent
 * credit must equal what it was admitted, apart from the requests of killed callers.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/records.h"
#include "support/signal_soon.h"
#include "support/standalone.h"
#include "support/temp_dir.h"

#define LIMIT   200
#define KEYS    3
#define WORKERS 2
#define TARGETS (KEYS * KEY_ALGORITHMS)

/* A bucket's debt is exact only up to ten years of refill. */
#define OVERRIDE_MIN (LIMIT / 5)

/* The rounds for which one region is used. */
#define ROUNDS 10

/* Only a caller that is blocked by a stopped one can take this long. */
#define TIMEOUT_SECONDS 60

/* A count that is raised before a call is never too low, and one raised after it never too high. */
struct tally {
    atomic_int at_most, at_least;
};

static struct shared {
    struct tally admitted[TARGETS], granted[TARGETS];
    atomic_int calls_begun, calls_ended; /* by the operator */
} * shared;

static ratemap *map;
static const char *snapshot_path;

static struct policies_text policies(uint64_t variant)
{
    struct policies_text all =
        every_algorithm("private\nmax_records = 1000\nmax_auto_bans = 16\ndenial_log = 64", LIMIT,
                        endless_period(), 8);
    size_t used = strlen(all.text);

    snprintf(all.text + used, sizeof all.text - used,
             "[policy strict]\nlimit = 0/d\nkeys = %d\nban = 1ms, 2ms\n", 8 + (int)variant);
    return all;
}

static ratemap_policy *policy_of(int target)
{
    return ratemap_policy_at(map, (size_t)(target % KEY_ALGORITHMS));
}

static const char *key_of(int target)
{
    return (const char *[KEYS]){"a", "b", "c"}[target / KEY_ALGORITHMS];
}

static void require_banned(ratemap_policy *policy, const void *key, size_t length)
{
    ratemap_decision decision;

    REQUIRE(ratemap_check(policy, key, length, 1, &decision) == RATEMAP_DENIED);
    REQUIRE(decision.reason == RATEMAP_REASON_BANNED);
}

static void make_requests(uint64_t *seed)
{
    int target = (int)random_below(seed, (uint64_t)TARGETS);
    uint64_t abuser = random_below(seed, 50);

    shared->admitted[target].at_most++;
    int status = ratemap_check(policy_of(target), key_of(target), 1, 1, NULL);
    REQUIRE(status >= 0);
    if (status == RATEMAP_OK)
        shared->admitted[target].at_least++;
    else
        shared->admitted[target].at_most--;
    require_banned(ratemap_find(map, "strict"), &abuser, sizeof abuser);
    require_banned(policy_of(0), "banned", 6);
}

static void change_something(uint64_t *seed)
{
    int target = (int)random_below(seed, (uint64_t)TARGETS);
    uint64_t choice = random_below(seed, 40);
    struct limit_text limit =
        limit_for((size_t)(target % KEY_ALGORITHMS), OVERRIDE_MIN + (int)random_below(seed, LIMIT),
                  endless_period());

    shared->calls_begun++;
    if (choice == 0) {
        must_apply(map, policies(random_below(seed, 100)).text);
    } else if (choice == 1) {
        REQUIRE(ratemap_save(map, snapshot_path, NULL) == RATEMAP_OK);
    } else if (choice < 6) {
        shared->granted[target].at_most += 5;
        grant(policy_of(target), key_of(target), 5);
        shared->granted[target].at_least += 5;
    } else if (choice < 10) {
        ban(map, policy_of(0), "banned");
    } else if (choice < 20) {
        must_clear(map, RECORD(RATEMAP_RECORD_OVERRIDE, policy_of(target), key_of(target)));
    } else {
        must_set(map, RECORD(RATEMAP_RECORD_OVERRIDE, policy_of(target), key_of(target),
                             .limit = limit.text, .duration_ns = choice % 2 ? 0 : 100000));
    }
    shared->calls_ended++;
}

static pid_t start(void (*step)(uint64_t *), int signal_number, uint64_t seed)
{
    pid_t child = fork();

    REQUIRE(child >= 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    step(&seed); /* a new process spends its first microseconds on page faults */
    signal_within(signal_number, 300000, &seed);
    for (;;)
        step(&seed);
}

static void wait_for_signal(pid_t child, int number)
{
    int status;

    REQUIRE(waitpid(child, &status, WUNTRACED) == child);
    REQUIRE(number == SIGSTOP ? WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP
                              : WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* One process is stopped while the others run to their deaths. It then runs for a moment more. */
static void run_round(uint64_t seed)
{
    pid_t children[WORKERS + 1];
    size_t stopped = random_below(&seed, WORKERS + 1);

    alarm(TIMEOUT_SECONDS);
    for (size_t i = 0; i <= WORKERS; i++)
        children[i] = start(i < WORKERS ? make_requests : change_something,
                            i == stopped ? SIGSTOP : SIGKILL, fibonacci_hash(seed + i));
    for (size_t i = 0; i <= WORKERS; i++)
        wait_for_signal(children[i], i == stopped ? SIGSTOP : SIGKILL);
    make_requests(&seed);
    REQUIRE(kill(children[stopped], SIGCONT) == 0 && usleep(50) == 0);
    REQUIRE(kill(children[stopped], SIGKILL) == 0);
    wait_for_signal(children[stopped], SIGKILL);
}

static void audit(void)
{
    must_verify(map);
    for (int target = 0; target < TARGETS; target++) {
        ratemap_key_info info = key_info(policy_of(target), key_of(target));
        int net = (int)(info.used + 0.5) - (int)(info.credit + 0.5);
        struct tally *granted = &shared->granted[target], *admitted = &shared->admitted[target];

        if (net + granted->at_most < admitted->at_least ||
            net + granted->at_least > admitted->at_most)
            errx(EXIT_FAILURE,
                 "a %s key has used %g and has %g credit, but was admitted %d to %d and granted %d "
                 "to %d",
                 algorithms[target % KEY_ALGORITHMS]->name, info.used, info.credit,
                 admitted->at_least, admitted->at_most, granted->at_least, granted->at_most);
    }
}

/* Returns how many of the operator's calls were interrupted. */
static int run_region(uint64_t seed)
{
    memset(shared, 0, sizeof *shared);
    map = must_open(policies(0).text);
    ban(map, policy_of(0), "banned");
    for (uint64_t i = 0; i < ROUNDS; i++) {
        run_round(fibonacci_hash(seed + i));
        audit();
    }

    /* A killed save leaves the last snapshot whole, and a killed writer leaks no record. */
    REQUIRE(ratemap_save(map, snapshot_path, NULL) == RATEMAP_OK);
    audit();
    for (int target = 0; target < TARGETS; target++) {
        REQUIRE(ratemap_reset(policy_of(target), key_of(target), 1) == RATEMAP_OK);
        must_clear(map, RECORD(RATEMAP_RECORD_OVERRIDE, policy_of(target), key_of(target)));
        must_clear(map, RECORD(RATEMAP_RECORD_CREDIT, policy_of(target), key_of(target)));
    }
    REQUIRE(shared_load(&map->region_view->records.current.header->used) == 1);
    ratemap_close(map);
    return shared->calls_begun - shared->calls_ended;
}

int main(int argc, char **argv)
{
    int count = count_argument(argc, argv, 2000), interrupted = 0;

    shared = shared_memory(sizeof *shared);
    scratch_under("/dev/shm");
    snapshot_path = scratch_path("snapshot");
    for (int round = 0; round < count; round += ROUNDS)
        interrupted += run_region((uint64_t)round);
    scratch_remove();

    printf("%d rounds; the operator was killed inside a call in %d\n", count, interrupted);
    REQUIRE(interrupted > 0);
    return EXIT_SUCCESS;
}
