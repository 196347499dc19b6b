#include "cluster/hosts.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/timer.h"
#include "runner/traffic.h"

#define CONNECT_TIMEOUT_NS (30000 * NS_PER_MS)

/* Time to fork the callers before the first request is due. */
#define LEAD_NS (30 * NS_PER_MS)

struct host host_open(const struct load *load, size_t number, uint64_t flags)
{
    ratemap_error error;
    char *text;

    if (asprintf(&text, "[ratemap]\nregion = %s/%zu\n%s", load->folder, number, load->policy) < 0)
        err(EXIT_FAILURE, "asprintf");

    ratemap_options options = {sizeof options, .policy_text = text, .flags = flags};
    ratemap *map = ratemap_open_with(&options, &error);
    free(text);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    return (struct host){map, .policy = ratemap_find(map, "bench")};
}

static pid_t fork_ending_with_parent(void)
{
    pid_t parent = getpid(), child = fork();

    if (child < 0)
        err(EXIT_FAILURE, "fork");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

static void sleep_until(int64_t wall_ns)
{
    struct timespec time = {wall_ns / (1000 * NS_PER_MS), wall_ns % (1000 * NS_PER_MS)};

    while (clock_ns(CLOCK_REALTIME) < wall_ns)
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &time, NULL);
}

static pid_t start_syncer(ratemap *map)
{
    pid_t child = fork_ending_with_parent();
    ratemap_error error;
    sigset_t stop;

    if (child > 0)
        return child;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    if (ratemap_sync_start(map, NULL, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    sigwait(&stop, &(int){0});
    ratemap_sync_stop(map);
    _exit(EXIT_SUCCESS);
}

static void await_redis(const struct host *host)
{
    ratemap_sync_stats stats = {.size = sizeof stats};
    int64_t deadline_ns = monotonic_ns() + CONNECT_TIMEOUT_NS;

    while (ratemap_region_sync_stats(host->map, &stats) == RATEMAP_OK && stats.is_needed &&
           !stats.is_reachable) {
        if (monotonic_ns() > deadline_ns || waitpid(host->syncer, NULL, WNOHANG) != 0)
            errx(EXIT_FAILURE, "a syncer did not reach Redis");
        sleep_until(clock_ns(CLOCK_REALTIME) + NS_PER_MS);
    }
}

void hosts_start(struct host *hosts, const struct load *load)
{
    for (size_t i = 0; i < load->hosts; i++) {
        hosts[i] = host_open(load, i, 0);
        hosts[i].syncer = start_syncer(hosts[i].map);
    }
    for (size_t i = 0; i < load->hosts; i++) {
        await_redis(&hosts[i]);
        if (load->standby)
            hosts[i].standby = start_syncer(hosts[i].map);
    }
}

/* Writing `attempt` may cause a page fault, so that is not timed. */
static void make_attempt(ratemap_policy *policy, struct attempt *attempt)
{
    struct key key = key_numbered(attempt->key);
    ratemap_decision decision;
    int64_t begin_ns = clock_ns(CLOCK_REALTIME);
    int status = ratemap_check(policy, &key, KEY_BYTES, 1, &decision);

    attempt->end_ns = clock_ns(CLOCK_REALTIME);
    if (status < 0)
        errx(EXIT_FAILURE, "%s", ratemap_strerror(status));
    attempt->begin_ns = begin_ns;
    attempt->admitted = decision.allowed;
    attempt->fell_back = decision.reason == RATEMAP_REASON_UNREACHABLE;
}

static pid_t start_caller(ratemap_policy *policy, struct schedule *schedule, size_t host,
                          size_t caller)
{
    pid_t child = fork_ending_with_parent();

    if (child > 0)
        return child;
    for (size_t i = 0; i < schedule->count; i++) {
        struct attempt *attempt = &schedule->attempts[i];
        if (attempt->host != host || attempt->caller != caller)
            continue;
        sleep_until(schedule->start_ns + attempt->due_ns);
        make_attempt(policy, attempt);
    }
    _exit(EXIT_SUCCESS);
}

void hosts_send_load(const struct host *hosts, const struct load *load, struct schedule *schedule)
{
    pid_t callers[HOSTS_MAX * CALLERS_MAX];
    size_t count = load->hosts * load->callers;

    schedule->start_ns = clock_ns(CLOCK_REALTIME) + LEAD_NS;
    for (size_t i = 0; i < count; i++) {
        size_t host = i / load->callers;
        callers[i] = start_caller(hosts[host].policy, schedule, host, i % load->callers);
    }
    for (size_t i = 0; i < count; i++) {
        int status;
        if (waitpid(callers[i], &status, 0) < 0 || status != 0)
            errx(EXIT_FAILURE, "a caller failed");
    }
}

/* The driver may have killed it on purpose, and a standby may not have blocked SIGTERM yet. */
static void stop_syncer(pid_t syncer)
{
    int status;

    if (kill(syncer, SIGTERM) != 0 || waitpid(syncer, &status, 0) < 0)
        err(EXIT_FAILURE, "cannot stop a syncer");
    if (status != 0 &&
        !(WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM)))
        errx(EXIT_FAILURE, "a syncer failed");
}

void hosts_stop(const struct host *hosts, const struct load *load)
{
    for (size_t i = 0; i < load->hosts; i++) {
        if (hosts[i].standby)
            stop_syncer(hosts[i].standby);
        stop_syncer(hosts[i].syncer);
    }
}
