#include "cluster/multi_host/load_generator.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/require.h"

static bool take_turn(struct load *load, int host)
{
    uint64_t begun = load->begun;
    int busy_host = load->busy_host;

    if (begun >= load->budget || (busy_host >= 0 && (begun % 10 == 0) == (host == busy_host)))
        return false;
    return atomic_compare_exchange_strong(&load->begun, &begun, begun + 1);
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
        load->regular[host] = 0;
        ++*(decision.allowed ? &load->admitted_anyway : &load->denied_anyway);
    } else {
        load->regular[host]++;
        ++*(decision.allowed ? &load->admitted : &load->denied);
    }
    load->done++;
}

static void run(struct load *load, ratemap_policy *policy, int index)
{
    uint64_t seed = (uint64_t)index << 32;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (!load->is_over) {
        bool has_turn = take_turn(load, index / 2);
        if (has_turn)
            check_once(load, policy, index / 2, &seed);
        if (!has_turn || load->pause_us > 0)
            usleep(has_turn ? (useconds_t)load->pause_us : 200);
    }
    _exit(0);
}

struct load *load_start(const struct site *site, int keys, int pause_us, uint64_t budget,
                        int64_t slow_ns)
{
    struct load *load = shared_memory(sizeof *load);

    *load = (struct load){keys, pause_us, slow_ns, budget, .busy_host = -1};
    for (int i = 0; i < LOAD_PROCESSES; i++) {
        pid_t child = fork();
        if (child == 0)
            run(load, site->p[i / 2], i);
        cr_assert_gt(child, 0);
        load->processes[i] = child;
    }
    return load;
}

void load_spend(struct load *load, uint64_t checks)
{
    load->budget += checks;
    AWAIT(load->done == load->budget);
}

void load_stop(struct load *load)
{
    int status;

    load->is_over = true;
    for (int i = 0; i < LOAD_PROCESSES; i++) {
        cr_assert_eq(waitpid(load->processes[i], &status, 0), load->processes[i]);
        cr_assert_eq(status, 0);
    }
    cr_expect_eq(load->failed, 0);
}
