/* Two processes on each of a site's hosts, checking policy p until they are told to stop. */
#pragma once

#include "cluster/multi_host/deployment.h"

#define LOAD_PROCESSES (2 * HOSTS)

struct load {
    /* Set these first. */
    int keys;                /* 1: only "key" */
    int pause_us;            /* between one process's checks */
    int64_t slow_ns;         /* optional */
    _Atomic uint64_t budget; /* of checks, which the test may raise */
    _Atomic int busy_host;   /* makes nine in ten of them; or -1 */

    _Atomic uint64_t begun, done;
    _Atomic uint64_t admitted, denied; /* by Redis or a lease */
    _Atomic uint64_t admitted_anyway, denied_anyway;
    _Atomic uint64_t failed;
    _Atomic uint64_t slow;
    _Atomic uint64_t regular[HOSTS]; /* checks since the host's last fallback */
    _Atomic bool is_over;
    pid_t processes[LOAD_PROCESSES];
};

#define NO_BUDGET UINT64_MAX

/* The result is shared with the processes. */
struct load *load_start(const struct site *site, int keys, int pause_us, uint64_t budget,
                        int64_t slow_ns);

/* Returns when that many more checks have been made. */
void load_spend(struct load *load, uint64_t checks);

void load_stop(struct load *load);
