#include "concurrency/scheduler/scheduler.h"

#include <ucontext.h>

#define STACK_BYTES (256 * 1024)

static struct {
    struct schedule *schedule;
    chooser *choose;
    void (*body)(int caller);
    int current;
    int started;
    int effects[CALLERS_MAX];
    unsigned kill_pending;
    ucontext_t outside;
    ucontext_t contexts[CALLERS_MAX];
} run = {.current = NOBODY};

int scheduler_caller(void)
{
    return run.current;
}

/* Each caller first runs up to its first step, so that the chooser knows every next step. */
static int pick_next(void)
{
    struct schedule *schedule = run.schedule;

    if (run.started < schedule->callers)
        return run.started++;
    if (!schedule->running || schedule->length == STEPS_MAX) {
        schedule->ending = schedule->running ? ENDLESS : ALL_DONE;
        return NOBODY;
    }

    int caller = run.choose(schedule);
    if (caller == NOBODY)
        schedule->ending = ABANDONED;
    else
        schedule->steps[schedule->length++] = schedule->next[caller];
    return caller;
}

static ucontext_t *context_of(int caller)
{
    return caller == NOBODY ? &run.outside : &run.contexts[caller];
}

static void switch_caller(void)
{
    int last = run.current;

    run.current = pick_next();
    if (run.current != last)
        swapcontext(context_of(last), context_of(run.current));
}

static void await(enum access access, struct range touched, struct range changed)
{
    struct schedule *schedule = run.schedule;
    int caller = run.current;

    if (caller == NOBODY)
        return;

    /* To other callers, a death between two reads looks the same as one before the next write. */
    bool has_effect = access == WRITES || access == RETURNS;
    if (has_caller(run.kill_pending, caller) ||
        (has_effect && run.effects[caller]++ == schedule->dies_at[caller])) {
        schedule->running &= ~(1U << caller);
        schedule->killed |= 1U << caller;
    }
    schedule->next[caller] = (struct access_step){caller, access, touched, changed};
    switch_caller();
}

void scheduler_await(enum access access, uint64_t from, uint64_t bytes)
{
    struct range touched = {from, from + bytes};
    await(access, touched, access == WRITES ? touched : (struct range){0});
}

void scheduler_await_half(uint64_t from)
{
    uint64_t second = from + sizeof(shared_word), end = second + sizeof(shared_word);
    await(WRITES, (struct range){from, end}, (struct range){second, end});
}

void scheduler_kill_current(void)
{
    run.kill_pending |= 1U << run.current;
}

static void caller_main(void)
{
    run.body(run.current);
    run.schedule->running &= ~(1U << run.current);
    switch_caller();
}

static void prepare(int caller)
{
    static char stacks[CALLERS_MAX][STACK_BYTES];
    ucontext_t *context = &run.contexts[caller];

    run.effects[caller] = 0;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[caller], .ss_size = sizeof stacks[caller]};
    makecontext(context, caller_main, 0);
}

void scheduler_run(struct schedule *schedule, chooser *choose, void (*body)(int caller))
{
    run.schedule = schedule;
    run.choose = choose;
    run.body = body;
    run.started = 0;
    run.kill_pending = 0;
    schedule->running = (1U << schedule->callers) - 1;
    schedule->killed = 0;
    schedule->length = 0;
    for (int caller = 0; caller < schedule->callers; caller++)
        prepare(caller);
    switch_caller();
}
