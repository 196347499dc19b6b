#include "support/race.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/criterion_helpers.h"

struct racer_state {
    racer *run;
    void *context;
    int index;
    atomic_int *not_ready;
    int64_t result;
    pid_t process;
    pthread_t thread;
};

struct race_state {
    atomic_int not_ready;
    struct racer_state racers[RACERS];
};

static void *run_racer(void *argument)
{
    struct racer_state *self = argument;

    atomic_fetch_sub(self->not_ready, 1);
    while (atomic_load(self->not_ready) > 0)
        sched_yield();
    self->result = self->run(self->context, self->index);
    return NULL;
}

static void start_racer(enum racer_kind kind, struct racer_state *self)
{
    if (kind == THREADS) {
        cr_assert_eq(pthread_create(&self->thread, NULL, run_racer, self), 0);
        return;
    }

    pid_t child = fork();
    if (child == 0) {
        run_racer(self);
        _exit(0);
    }
    cr_assert_gt(child, 0);
    self->process = child;
}

static int64_t run_race(enum racer_kind kind, int count, racer *run, void *context)
{
    struct race_state *state = shared_memory(sizeof *state);
    int64_t sum = 0;

    atomic_store(&state->not_ready, count);
    for (int i = 0; i < count; i++) {
        state->racers[i] =
            (struct racer_state){run, context, i, &state->not_ready, RACER_FAILED, 0, 0};
        start_racer(kind, &state->racers[i]);
    }
    for (int i = 0; i < count; i++) {
        if (kind == THREADS)
            pthread_join(state->racers[i].thread, NULL);
        else
            waitpid(state->racers[i].process, NULL, 0);
    }
    for (int i = 0; i < count; i++) {
        cr_assert_neq(state->racers[i].result, RACER_FAILED, "racer %d failed or crashed", i);
        sum += state->racers[i].result;
    }
    munmap(state, sizeof *state);
    return sum;
}

int64_t race(enum racer_kind kind, racer *run, void *context)
{
    return run_race(kind, RACERS, run, context);
}

int64_t in_child(racer *run, void *context)
{
    return run_race(PROCESSES, 1, run, context);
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
