/* A scenario lists each caller's calls. It has one policy, whose period is PERIOD_SECONDS. */
#pragma once

#include "concurrency/scheduler/scheduler.h"
#include "support/policy_text.h"

/* With a limit of at most 4 and waits of whole quarter periods, every amount is exact. */
#define PERIOD_SECONDS 12

/* The slots of a table with `keys = 1`, in which any key may use any slot. */
#define TINY_SLOTS 16

/* Keys from FILLER on only occupy slots, unless a script uses one. */
enum { A, B, C, FILLER, KEYS_MAX = FILLER + TINY_SLOTS };

enum verb {
    END,
    CHECK,
    PEEK,
    CHARGE,
    REFUND,
    RESET,
    RELEASE, /* the caller's newest permit for the key, or else the newest from `before` */
    RENEW,
    BOTH,  /* all or nothing: the key, and then the other of A and B */
    WAIT,  /* advances the time by `amount` seconds */
    APPLY, /* the version numbered `amount` */
    VERIFY,
};

struct command {
    enum verb verb;
    int key;
    int amount;
};

#define SCRIPT_LENGTH 4
#define VERSIONS_MAX  3

struct version {
    size_t algorithm;
    int count;
    int keys;
};

struct scenario {
    struct version versions[VERSIONS_MAX]; /* the region starts with the first */
    const char *when_full;
    bool gives_times;
    bool verdict_only; /* the callers pass no decision, and so read far less */
    bool records_keys;
    bool has_one_cpu;
    bool caches_permits; /* as if every key held many */
    uint64_t entropy;

    /* Before the callers start, each filler is charged and then `before` is run. */
    int fillers;
    int filler_cost;
    struct command before[SCRIPT_LENGTH];
    bool starts_migrating; /* then a caller applies version 1, and dies before migrating */

    struct command scripts[CALLERS_MAX][SCRIPT_LENGTH];
};

static inline int scenario_callers(const struct scenario *scenario)
{
    int callers = 0;

    while (callers < CALLERS_MAX && scenario->scripts[callers][0].verb != END)
        callers++;
    return callers;
}

static inline int other_key(int key)
{
    return key == A ? B : A;
}
