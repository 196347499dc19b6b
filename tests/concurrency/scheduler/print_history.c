#include "concurrency/scheduler/print_history.h"

#include <inttypes.h>
#include <stdio.h>

static double seconds(int64_t ns)
{
    return (double)ns / (double)NS_PER_SECOND;
}

static void print_versions(const struct scenario *scenario)
{
    for (int i = 0; i < VERSIONS_MAX && scenario->versions[i].count > 0; i++) {
        const struct version *version = &scenario->versions[i];
        const struct algorithm *algorithm = algorithms[version->algorithm];
        printf("version %d: %s %s, %d per %d s, keys = %d, when_full = %s\n", i, algorithm->name,
               algorithm->align ? algorithm->align : "", version->count, PERIOD_SECONDS,
               version->keys, scenario->when_full);
    }
    printf("%d fillers; times are %s\n", scenario->fillers,
           scenario->gives_times ? "given" : "the clock's");
}

static void print_decision(const ratemap_decision *decision)
{
    if (decision->limit > 0)
        printf(" [%s, %g of %g left, retry %g, reset %g]", ratemap_reason_name(decision->reason),
               decision->remaining - decision->debt, decision->limit,
               seconds(decision->retry_after_ns), seconds(decision->reset_after_ns));
}

static void print_call(const struct history *history, const struct call_record *call)
{
    static const char *const verbs[] = {
        [CHECK] = "check", [PEEK] = "peek",       [CHARGE] = "charge", [REFUND] = "refund",
        [RESET] = "reset", [RELEASE] = "release", [RENEW] = "renew",   [BOTH] = "both",
        [APPLY] = "apply", [VERIFY] = "verify",
    };

    printf("  caller %c: %-7s %c %d  began %2d at %g s, ",
           call->caller == NOBODY ? '-' : '0' + call->caller, verbs[call->command.verb],
           'a' + call->command.key, call->command.amount, call->began,
           seconds(history->instants[call->first_instant] - history->instants[0]));
    if (was_killed(call)) {
        puts("killed");
        return;
    }
    printf("ended %2d at %g s: %d", call->ended,
           seconds(history->instants[call->last_instant] - history->instants[0]), call->status);
    print_decision(&call->decisions[0]);
    print_decision(&call->decisions[1]);
    putchar('\n');
}

/* Prints a line for each run of one caller's steps. Reads are only counted. */
static void print_steps(const struct schedule *schedule)
{
    for (int at = 0; at < schedule->length;) {
        int caller = schedule->steps[at].caller, reads = 0;

        printf("  caller %d:", caller);
        for (; at < schedule->length && schedule->steps[at].caller == caller; at++) {
            const struct access_step *step = &schedule->steps[at];
            bool is_plain_read = step->access == READS && step->touched.from != CLOCK_AT;

            if (!is_plain_read && reads > 0)
                printf(" (%d reads)", reads);
            reads = is_plain_read ? reads + 1 : 0;
            if (step->touched.from == CLOCK_AT)
                printf(" %s", (const char *[]){"clock", "wait", "call", "return"}[step->access]);
            else if (step->access == WRITES)
                printf(" write@%" PRIx64, step->touched.from);
        }
        printf(reads > 0 ? " (%d reads)\n" : "\n", reads);
    }
}

void print_history(const struct scenario *scenario, const struct run_result *result)
{
    const struct history *history = &result->history;

    print_versions(scenario);
    puts("calls:");
    for (int i = 0; i < history->count; i++)
        print_call(history, &history->calls[i]);
    printf("counted: %" PRIu64 " allowed, %" PRIu64 " evicted\nsteps:\n", history->allowed,
           history->evicted);
    print_steps(&result->schedule);
}
