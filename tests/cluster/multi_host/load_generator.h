/* Runs two processes on each host, which check policy p until they are stopped. */
#pragma once

#include "cluster/multi_host/deployment.h"

#define LOAD_PROCESSES (2 * HOSTS)

struct load {
    /* The settings. */
    int keys;                /* how many different keys; with 1, the key is "key" */
    int pause_us;            /* between one process's checks */
    int64_t slow_ns;         /* a check that takes longer counts in `slow`; 0 to disable */
    _Atomic uint64_t budget; /* how many checks to run; the test may raise it */
    _Atomic int busy_host;   /* the host that runs 90% of the checks, or -1 */

    _Atomic uint64_t started, done;
    _Atomic uint64_t admitted, denied; /* by Redis or a lease */
    _Atomic uint64_t fallback_admitted, fallback_denied;
    _Atomic uint64_t failed;
    _Atomic uint64_t slow;
    _Atomic uint64_t since_fallback[HOSTS]; /* checks since the host's last fallback */
    _Atomic bool is_stopping;
    pid_t processes[LOAD_PROCESSES];
};

#define NO_BUDGET UINT64_MAX

/* The returned struct is in memory shared with the processes. */
struct load *load_start(const struct deployment *deployment, int keys, int pause_us,
                        uint64_t budget, int64_t slow_ns);

/* Raises the budget and waits until those checks have finished. */
void load_run_checks(struct load *load, uint64_t checks);

void load_stop(struct load *load);
