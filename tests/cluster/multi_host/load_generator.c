#include "cluster/multi_host/load_generator.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/require.h"

static bool reserve_check(struct load *load, int host)
{
    uint64_t started = load->started;
    int busy_host = load->busy_host;

    if (started >= load->budget || (busy_host >= 0 && (started % 10 == 0) == (host == busy_host)))
        return false;
    return atomic_compare_exchange_strong(&load->started, &started, started + 1);
}

static void check_once(struct load *load, ratemap_policy *policy, int host, uint64_t *seed)
{
    char key[32] = "key";
    int length = load->keys == 1 ? 3
                                 : snprintf(key, sizeof key, "key%d",
                                            (int)random_below(seed, (uint64_t)load->keys));
    uint64_t began_ns = clock_steady(0);
    ratemap_decision decision;
    int status = ratemap_check(policy, key, (size_t)length, 1, &decision);

    load->slow += load->slow_ns > 0 && (int64_t)(clock_steady(0) - began_ns) > load->slow_ns;
    if (status < 0) {
        load->failed++;
    } else if (decision.reason == RATEMAP_REASON_UNREACHABLE) {
        load->since_fallback[host] = 0;
        ++*(decision.allowed ? &load->fallback_admitted : &load->fallback_denied);
    } else {
        load->since_fallback[host]++;
        ++*(decision.allowed ? &load->admitted : &load->denied);
    }
    load->done++;
}

static void run(struct load *load, ratemap_policy *policy, int index)
{
    uint64_t seed = (uint64_t)index << 32;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (!load->is_stopping) {
        bool may_check = reserve_check(load, index / 2);
        if (may_check)
            check_once(load, policy, index / 2, &seed);
        if (!may_check || load->pause_us > 0)
            usleep(may_check ? (useconds_t)load->pause_us : 200);
    }
    _exit(0);
}

struct load *load_start(const struct deployment *deployment, int keys, int pause_us,
                        uint64_t budget, int64_t slow_ns)
{
    struct load *load = shared_memory(sizeof *load);

    *load = (struct load){keys, pause_us, slow_ns, budget, .busy_host = -1};
    for (int i = 0; i < LOAD_PROCESSES; i++) {
        pid_t child = fork();
        if (child == 0)
            run(load, deployment->p[i / 2], i);
        cr_assert_gt(child, 0);
        load->processes[i] = child;
    }
    return load;
}

void load_run_checks(struct load *load, uint64_t checks)
{
    load->budget += checks;
    AWAIT(load->done == load->budget);
}

void load_stop(struct load *load)
{
    int status;

    load->is_stopping = true;
    for (int i = 0; i < LOAD_PROCESSES; i++) {
        cr_assert_eq(waitpid(load->processes[i], &status, 0), load->processes[i]);
        cr_assert_eq(status, 0);
    }
    cr_expect_eq(load->failed, 0);
}
