/* A deterministic scheduler. It runs several callers on one thread, one step at a time. A step is
 * one access to shared memory and the private work after it. A chooser picks the next caller, so a
 * schedule can be repeated exactly. */
#pragma once

#include "base/atomic.h"

#define CALLERS_MAX  6
#define STEPS_MAX    20000
#define NOBODY       (-1)
#define NEVER_KILLED (-1)

enum access {
    READS,
    WRITES,

    /* The start and end of a call. They access nothing, but their order is part of the history. */
    CALLS,
    RETURNS,
};

/* A byte range of the region's file. The clock has an offset beyond the file. */
struct range {
    uint64_t from;
    uint64_t to;
};

struct access_step {
    int caller;
    enum access access;
    struct range touched;
    struct range changed; /* what the step may modify; empty unless it WRITES */
};

#define CLOCK_AT (UINT64_C(1) << 62)

enum ending {
    ALL_DONE,
    ABANDONED, /* by the chooser */
    ENDLESS,
};

struct schedule {
    /* Set these first. A caller is killed instead of making the write or return of that number. */
    int callers;
    int dies_at[CALLERS_MAX];

    unsigned running; /* a bit for each caller */
    unsigned killed;
    struct access_step next[CALLERS_MAX];
    enum ending ending;
    int length;
    struct access_step steps[STEPS_MAX];
};

/* Returns a running caller, or NOBODY to abandon the schedule. */
typedef int chooser(const struct schedule *schedule);

void scheduler_run(struct schedule *schedule, chooser *choose, void (*body)(int caller));

/* Blocks until the current caller may make this access. Outside scheduler_run it returns at once.
 */
void scheduler_await(enum access access, uint64_t from, uint64_t bytes);

/* The same for a 128-bit CAS that leaves the first word unchanged. */
void scheduler_await_half(uint64_t from);

/* Kills the current caller before its next step. */
void scheduler_kill_current(void);

/* NOBODY outside scheduler_run. */
int scheduler_caller(void);

static inline bool has_caller(unsigned set, int caller)
{
    return set >> caller & 1;
}

static inline int first_caller(unsigned set)
{
    return set ? __builtin_ctz(set) : NOBODY;
}

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.from < b.to && b.from < a.to;
}

/* Whether the order of two callers' steps can matter. */
static inline bool steps_conflict(const struct access_step *a, const struct access_step *b)
{
    return ranges_overlap(a->changed, b->touched) || ranges_overlap(a->touched, b->changed) ||
           (a->access == CALLS && b->access == RETURNS) ||
           (a->access == RETURNS && b->access == CALLS);
}
