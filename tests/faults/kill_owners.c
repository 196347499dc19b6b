/* Stops, continues and kills the owners of permits during their calls, 5,000 times each.
 *
 * Workers take and release the permits of a concurrency limit and of a fair share, take tokens of a
 * shared rate, and free the permits of the dead. The total must never be exceeded, a worker that is
 * alive must keep its permits, and in the end every permit must be free.
 */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/signal_soon.h"
#include "support/standalone.h"

#define PARENTS 4
#define LIMIT   5
#define TOKENS  20000

/* Only a caller that is blocked by a stopped one can take this long. */
#define TIMEOUT_SECONDS 60

enum { CONCURRENCY, IN_FLIGHT, RATE, POLICIES };

static struct totals {
    atomic_int begun, kills_with_permits, tokens;
    atomic_int held[RATE]; /* by the workers that are not about to be killed */
    atomic_bool was_continued[PARENTS], has_permits[PARENTS];
} * totals;

static ratemap *map;

struct worker {
    int number;
    uint64_t seed;
    bool is_doomed;
    int held[RATE];
    ratemap_permit permits[RATE][LIMIT];
};

static const char *policies(int version)
{
    static char text[512];

    snprintf(text, sizeof text,
             "[ratemap]\nmax_owned_permits = 64\n"
             "[policy a]\nalgorithm = concurrency\nlimit = %d\nhold = %dh\nkeys = 4\n"
             "[policy b]\nalgorithm = fair-share\nlimit = %d\nhold = %dh\n"
             "[policy c]\nalgorithm = fair-share\nlimit = %d/366d\nburst = %d\nkeys = 8\n",
             LIMIT, 1 + version, LIMIT, 1 + version, 1 + version, TOKENS);
    return text;
}

/* The storm is much faster than the real interval between scans. */
static void make_scan_due(void)
{
    shared_word *next_scan_ns = &map_read_lock(map)->owners.area->next_scan_ns;

    shared_store(next_scan_ns, 1);
    urcu_bp_read_unlock();
}

static void take(struct worker *self, size_t index)
{
    uint64_t key = index == CONCURRENCY ? 0 : random_below(&self->seed, 3);
    ratemap_request request = {ratemap_policy_at(map, index), &key, sizeof key, 1,
                               .flags = RATEMAP_OWNED};
    ratemap_decision decision;
    int status = ratemap_check_all(&request, 1, &decision, NULL);

    REQUIRE(status >= 0);
    if (status != RATEMAP_OK) {
        make_scan_due();
    } else if (index == RATE) {
        REQUIRE(++totals->tokens <= TOKENS);
    } else {
        REQUIRE(self->held[index] < LIMIT && (self->is_doomed || ++totals->held[index] <= LIMIT));
        self->permits[index][self->held[index]++] = decision.permit;
    }
}

static void release(struct worker *self, size_t index)
{
    totals->held[index] -= !self->is_doomed;
    REQUIRE(ratemap_release(ratemap_policy_at(map, index),
                            self->permits[index][--self->held[index]]) == RATEMAP_OK);
}

static _Noreturn void work(struct worker self)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    take(&self, CONCURRENCY); /* the first is slow, and would get most of the signals */
    signal_within(SIGSTOP, 100000, &self.seed);
    for (;;) {
        size_t index = random_below(&self.seed, POLICIES);

        if (index != RATE && self.held[index] > (int)random_below(&self.seed, 2))
            release(&self, index);
        else
            take(&self, index);
        totals->has_permits[self.number] = self.held[CONCURRENCY] + self.held[IN_FLIGHT] > 0;

        if (atomic_exchange(&totals->was_continued[self.number], false)) {
            self.is_doomed = true;
            totals->held[CONCURRENCY] -= self.held[CONCURRENCY];
            totals->held[IN_FLIGHT] -= self.held[IN_FLIGHT];
            signal_within(SIGKILL, 100000, &self.seed);
        }
    }
}

static void stop_and_kill_worker(int parent, int round)
{
    int status;

    alarm(TIMEOUT_SECONDS);
    pid_t child = fork();
    if (child == 0)
        work((struct worker){parent, .seed = fibonacci_hash((uint64_t)round)});
    REQUIRE(child > 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));

    make_scan_due();
    for (size_t index = 0; index < POLICIES; index++)
        REQUIRE(ratemap_peek(ratemap_policy_at(map, index), "other", 5, 1, NULL) >= 0);
    if (round % 100 == 50)
        must_apply(map, policies(round / 100 % 7));

    totals->was_continued[parent] = true;
    REQUIRE(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    totals->kills_with_permits += totals->has_permits[parent];
}

int main(int argc, char **argv)
{
    int count = count_argument(argc, argv, 5000);
    pid_t parents[PARENTS];

    totals = shared_memory(sizeof *totals);
    map = must_open(policies(0));
    for (int i = 0; i < PARENTS; i++) {
        parents[i] = fork();
        if (parents[i] != 0)
            continue;
        for (int round; (round = totals->begun++) < count;)
            stop_and_kill_worker(i, round);
        _exit(EXIT_SUCCESS);
    }
    for (int i = 0; i < PARENTS; i++)
        must_finish(parents[i]);

    make_scan_due();
    for (size_t index = 0; index < RATE; index++) {
        ratemap_stats stats = {.size = sizeof stats};

        REQUIRE(ratemap_policy_stats(ratemap_policy_at(map, index), &stats) == RATEMAP_OK);
        printf("%d admitted, %d freed after a kill, %g lost\n", (int)stats.allowed,
               (int)stats.reclaimed, stats.in_use);
        REQUIRE(stats.in_use == 0 && stats.unowned == 0 && stats.reclaimed > 0);
    }
    printf("%d kills, %d with permits; %d of %d tokens admitted\n", count,
           totals->kills_with_permits, totals->tokens, TOKENS);
    must_verify(map);
    ratemap_close(map);
    return EXIT_SUCCESS;
}
