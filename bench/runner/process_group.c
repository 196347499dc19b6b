#include "runner/process_group.h"

#include <assert.h>
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/support.h"

#define SPINS_BEFORE_YIELDING 100000
#define CROWDED_CPUS          2

static struct {
    pthread_barrier_t barrier;
    unsigned char message[128];
    alignas(128) _Atomic uint64_t arrivals;
    alignas(128) struct timing timings[];
} * shared;

static uint64_t group_size, cpus, own_number, barriers_passed;

static void pin_to_nth_cpu(const cpu_set_t *allowed, uint64_t nth)
{
    cpu_set_t only;
    size_t cpu = 0;

    while (!CPU_ISSET(cpu, allowed) || nth-- > 0)
        cpu++;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0)
        err(EXIT_FAILURE, "sched_setaffinity");
}

static void give_up(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_FAILURE);
}

static void fork_followers(void)
{
    struct sigaction on_death = {.sa_handler = give_up, .sa_flags = SA_NOCLDSTOP};
    pid_t leader = getpid();

    sigaction(SIGCHLD, &on_death, NULL);
    for (uint64_t number = 1; number < group_size; number++) {
        pid_t child = fork();
        if (child < 0)
            err(EXIT_FAILURE, "fork");
        if (child > 0)
            continue;

        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != leader)
            _exit(EXIT_FAILURE);
        own_number = number;
        return;
    }
}

uint64_t group_start(uint64_t processes, bool is_crowded)
{
    pthread_barrierattr_t between_processes;
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        err(EXIT_FAILURE, "sched_getaffinity");
    cpus = is_crowded ? CROWDED_CPUS : processes;
    if (cpus > (uint64_t)CPU_COUNT(&allowed))
        errx(EXIT_SKIPPED, "needs %" PRIu64 " CPUs", cpus);

    group_size = processes;
    shared = allocate_shared(sizeof *shared + processes * sizeof *shared->timings);
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, (unsigned)processes);

    fork_followers();
    pin_to_nth_cpu(&allowed, own_number % cpus);
    return own_number;
}

void group_broadcast(void *message, size_t size)
{
    assert(size <= sizeof shared->message);
    if (own_number == 0)
        memcpy(shared->message, message, size);
    pthread_barrier_wait(&shared->barrier);
    memcpy(message, shared->message, size);
    group_barrier();
}

void group_barrier(void)
{
    uint64_t everybody = ++barriers_passed * group_size;

    /* A process that spins would take time from those that are still working. */
    if (cpus < group_size) {
        pthread_barrier_wait(&shared->barrier);
        return;
    }
    atomic_fetch_add(&shared->arrivals, 1);
    for (uint64_t spins = 0; atomic_load(&shared->arrivals) < everybody; spins++) {
        if (spins > SPINS_BEFORE_YIELDING)
            sched_yield();
    }
}

struct timing group_merge_timings(struct timing own)
{
    struct timing all = {.start_ns = own.start_ns, .end_ns = own.end_ns};

    shared->timings[own_number] = own;
    group_barrier();
    for (const struct timing *timing = shared->timings; timing < shared->timings + group_size;
         timing++) {
        all.start_ns = timing->start_ns < all.start_ns ? timing->start_ns : all.start_ns;
        all.end_ns = timing->end_ns > all.end_ns ? timing->end_ns : all.end_ns;
        all.tally.admitted += timing->tally.admitted;
        all.tally.denied += timing->tally.denied;
    }
    return all;
}

int64_t group_max(int64_t own)
{
    group_barrier(); /* everybody has read the last timings */
    return group_merge_timings((struct timing){.end_ns = own}).end_ns;
}

void group_finish(void)
{
    signal(SIGCHLD, SIG_DFL);
    group_barrier();
    if (own_number != 0)
        _exit(EXIT_SUCCESS);
    while (wait(NULL) > 0)
        continue;
}
