/* Running one function in several processes or threads at once. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "support/require.h"

#define RACERS 8

enum racer_kind { PROCESSES, THREADS };

/* A racer must not assert, because Criterion hangs if a forked child does. It returns RACER_FAILED
 * instead. */
typedef int64_t racer(void *context, int index);

#define RACER_FAILED INT64_MIN

/* Starts RACERS racers together, and returns the sum of their results. */
int64_t race(enum racer_kind kind, racer *run, void *context);

/* Runs one racer in a child process, and returns its result. */
int64_t in_child(racer *run, void *context);

/* Starts a racer in a child that is stopped under ptrace, or skips the test if ptrace is not
 * allowed. The child exits with 0 unless the racer fails. */
pid_t start_traced(racer *run, void *context);
