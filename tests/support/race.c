#include "support/race.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

struct lane {
    racer *run;
    void *context;
    int index;
    atomic_int *missing;
    int64_t result;
    pid_t process;
    pthread_t thread;
};

struct track {
    atomic_int missing;
    struct lane lanes[RACERS];
};

static void *run_lane(void *argument)
{
    struct lane *lane = argument;

    atomic_fetch_sub(lane->missing, 1);
    while (atomic_load(lane->missing) > 0)
        sched_yield();
    lane->result = lane->run(lane->context, lane->index);
    return NULL;
}

static void start_lane(enum racer_kind kind, struct lane *lane)
{
    if (kind == THREADS) {
        cr_assert_eq(pthread_create(&lane->thread, NULL, run_lane, lane), 0);
        return;
    }

    pid_t child = fork();
    if (child == 0) {
        run_lane(lane);
        _exit(0);
    }
    cr_assert_gt(child, 0);
    lane->process = child;
}

static int64_t run_track(enum racer_kind kind, int count, racer *run, void *context)
{
    struct track *track = shared_memory(sizeof *track);
    int64_t sum = 0;

    atomic_store(&track->missing, count);
    for (int i = 0; i < count; i++) {
        track->lanes[i] = (struct lane){run, context, i, &track->missing, RACER_FAILED, 0, 0};
        start_lane(kind, &track->lanes[i]);
    }
    for (int i = 0; i < count; i++) {
        if (kind == THREADS)
            pthread_join(track->lanes[i].thread, NULL);
        else
            waitpid(track->lanes[i].process, NULL, 0);
    }
    for (int i = 0; i < count; i++) {
        cr_assert_neq(track->lanes[i].result, RACER_FAILED, "racer %d failed or crashed", i);
        sum += track->lanes[i].result;
    }
    munmap(track, sizeof *track);
    return sum;
}

int64_t race(enum racer_kind kind, racer *run, void *context)
{
    return run_track(kind, RACERS, run, context);
}

int64_t in_child(racer *run, void *context)
{
    return run_track(PROCESSES, 1, run, context);
}

pid_t start_traced(racer *run, void *context)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
            _exit(1);
        raise(SIGSTOP);
        _exit(run(context, 0) == RACER_FAILED);
    }
    if (waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        skip_test("needs ptrace");
    return child;
}
