/* Stops, continues and kills processes during their checks, 10,000 times each.
 *
 * All processes exhaust the same keys, one after another. A worker's own timer sends the signal, so
 * it arrives at an arbitrary instruction. While the worker is stopped, its parent checks the same
 * key, and sometimes migrates every key to a new table.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/signal_soon.h"
#include "support/standalone.h"

#define PARENTS 4
#define LIMIT   6
#define KEYS    2000
#define TARGETS (KEYS * KEY_ALGORITHMS)

/* Only a caller that is blocked by a stopped one can take this long. */
#define TIMEOUT_SECONDS 60

/* A cost of 0 means no request. */
struct request {
    int target;
    int cost;
};

struct worker {
    _Atomic struct request in_flight;
    atomic_bool was_continued;
};

struct round {
    atomic_int cursor;
    atomic_int admitted[TARGETS];
    atomic_int in_doubt[TARGETS]; /* the cost of the requests whose callers were killed */
};

static struct totals {
    atomic_int begun;
    atomic_int stops, stops_in_calls;
    atomic_int kills, kills_in_calls;
    struct worker workers[PARENTS];
    struct round round;
} * totals;

static ratemap *map;
static ratemap_policy *policies[KEY_ALGORITHMS];

static void make_request(struct request request)
{
    uint64_t key = (uint64_t)(request.target / KEY_ALGORITHMS);
    int status = ratemap_check(policies[request.target % KEY_ALGORITHMS], &key, sizeof key,
                               request.cost, NULL);

    REQUIRE(status >= 0);
    if (status == RATEMAP_OK)
        totals->round.admitted[request.target] += request.cost;
    else if (request.cost == 1)
        atomic_compare_exchange_strong(&totals->round.cursor, &request.target, request.target + 1);
}

static struct request next_request(uint64_t *seed)
{
    int cursor = totals->round.cursor;
    return (struct request){cursor < TARGETS ? cursor : TARGETS - 1, random_below(seed, 4) ? 1 : 2};
}

static _Noreturn void work(struct worker *self, uint64_t seed)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal_within(SIGSTOP, 100000, &seed);
    for (;;) {
        struct request request = next_request(&seed);

        atomic_store(&self->in_flight, request);
        make_request(request);
        atomic_store(&self->in_flight, ((struct request){0}));
        if (atomic_exchange(&self->was_continued, false))
            signal_within(SIGKILL, 100000, &seed);
    }
}

static void check_beside_stopped(struct request stalled, uint64_t *seed, int number)
{
    make_request((struct request){stalled.target, 1});
    for (int i = 0; i < LIMIT; i++)
        make_request(next_request(seed));
    if (number % 100 == 50)
        must_apply(map,
                   every_algorithm("private", LIMIT, endless_period(), KEYS + number % 997).text);
}

static void stop_and_kill_worker(struct worker *worker, int number)
{
    uint64_t seed = fibonacci_hash((uint64_t)number);
    int status;

    alarm(TIMEOUT_SECONDS);
    atomic_store(&worker->in_flight, ((struct request){0}));
    pid_t child = fork();
    if (child == 0)
        work(worker, ~seed);
    REQUIRE(child > 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));

    struct request request = atomic_load(&worker->in_flight);
    totals->stops++;
    totals->stops_in_calls += request.cost > 0;
    check_beside_stopped(request, &seed, number);

    worker->was_continued = true;
    REQUIRE(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

    request = atomic_load(&worker->in_flight);
    totals->kills++;
    totals->kills_in_calls += request.cost > 0;
    totals->round.in_doubt[request.target] += request.cost;
}

/* Returns the cost that was charged without any caller being told. */
static int audit(void)
{
    int lost = 0;

    must_verify(map);
    for (int target = 0; target < TARGETS; target++) {
        int used = used_by(policies[target % KEY_ALGORITHMS], (uint64_t)(target / KEY_ALGORITHMS));
        int admitted = totals->round.admitted[target];

        REQUIRE(admitted <= used && used <= LIMIT);
        REQUIRE(used - admitted <= totals->round.in_doubt[target]);
        REQUIRE(used == LIMIT || target >= totals->round.cursor);
        lost += used - admitted;
    }
    return lost;
}

static int run_round(int count)
{
    pid_t parents[PARENTS];

    memset(&totals->round, 0, sizeof totals->round);
    map = must_open(every_algorithm("private", LIMIT, endless_period(), KEYS).text);
    FOR_ALGORITHMS (algorithm)
        policies[algorithm] = ratemap_policy_at(map, algorithm);

    for (int i = 0; i < PARENTS; i++) {
        parents[i] = fork();
        if (parents[i] != 0)
            continue;
        for (int number; totals->round.cursor < TARGETS && (number = totals->begun++) < count;)
            stop_and_kill_worker(&totals->workers[i], number);
        _exit(EXIT_SUCCESS);
    }
    for (int i = 0; i < PARENTS; i++)
        must_finish(parents[i]);

    int lost = audit();
    ratemap_close(map);
    return lost;
}

int main(int argc, char **argv)
{
    int count = count_argument(argc, argv, 10000), lost = 0;

    totals = shared_memory(sizeof *totals);
    while (totals->begun < count)
        lost += run_round(count);

    printf("%d stops, %d inside a request; %d kills, %d inside a request; cost lost: %d\n",
           totals->stops, totals->stops_in_calls, totals->kills, totals->kills_in_calls, lost);
    REQUIRE(totals->stops == count && totals->kills == count);
    REQUIRE(totals->stops_in_calls > 0 && totals->kills_in_calls > 0);
    return EXIT_SUCCESS;
}
