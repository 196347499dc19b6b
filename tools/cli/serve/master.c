/* The master opens the region and the sockets, and then keeps the workers alive. It holds
 * every socket open, so connections that queue while a worker is being replaced are not lost. It
 * runs no syncer, because it forks.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"
#include "config.h"
#include "json.h"
#include "number.h"
#include "reload.h"
#include "serve/listen.h"
#include "serve/syncer.h"
#include "serve/worker.h"
#include "text.h"

#define WORKERS_MAX      512
#define IDLE_SECONDS_MAX 86400

/* A worker that cannot start must not make the master spin. */
#define RESTART_INTERVAL_NS (100 * NS_PER_MS)

#define STOP_PATIENCE_NS ((WORKER_GRACE_SECONDS + 2) * NS_PER_SECOND)

struct master {
    ratemap *map;
    const char *policy_file;
    int idle_seconds;
    int worker_count;
    sigset_t signals; /* blocked, and taken by sigtimedwait */
    int sockets[WORKERS_MAX];
    pid_t workers[WORKERS_MAX]; /* 0 where there is none */
    int64_t start_allowed_ns[WORKERS_MAX];
    int ready_fd; /* while the first worker starts, where it says that it has; otherwise -1 */
};

/* Only the first worker gives up without a syncer. Later ones have traffic to answer. */
static bool get_ready(const struct master *master, int index)
{
    bool is_fit = syncer_start(master->map, index + 1);

    if (master->ready_fd < 0)
        return true;
    return write(master->ready_fd, &is_fit, sizeof is_fit) > 0 && close(master->ready_fd) == 0 &&
           is_fit;
}

static int run_in_child(const struct master *master, int index, pid_t parent)
{
    /* The second test covers a master that died before the first took effect. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        return EXIT_ERROR;
    for (int other = 0; other < master->worker_count; other++) {
        if (other != index)
            close(master->sockets[other]);
    }
    if (!get_ready(master, index))
        return EXIT_ERROR;

    int status = worker_run(master->map, master->sockets[index], index + 1, master->idle_seconds);
    ratemap_sync_stop(master->map);
    return status;
}

static void start_worker(struct master *master, int index)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child == 0)
        exit(run_in_child(master, index, parent));
    if (child < 0)
        complain("cannot start worker %d: %s", index + 1, strerror(errno));
    master->workers[index] = child > 0 ? child : 0;
    master->start_allowed_ns[index] = ratemap_now(master->map) + RESTART_INTERVAL_NS;
}

/* It goes alone, so that no other takes a request while the first call to Redis is being set up. */
static bool start_first_worker(struct master *master)
{
    int ends[2];
    bool is_fit = false;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return complain("cannot start worker 1: %s", strerror(errno));
    master->ready_fd = ends[1];
    start_worker(master, 0);
    master->ready_fd = -1;
    close(ends[1]);
    if (read(ends[0], &is_fit, sizeof is_fit) <= 0 && master->workers[0])
        complain("worker 1 ended before it was ready");
    close(ends[0]);
    return is_fit;
}

/* Returns whether all are running. */
static bool start_missing_workers(struct master *master)
{
    bool all = true;

    for (int i = 0; i < master->worker_count; i++) {
        if (!master->workers[i] && ratemap_now(master->map) >= master->start_allowed_ns[i])
            start_worker(master, i);
        all = all && master->workers[i];
    }
    return all;
}

/* Returns how many are left. */
static int reap_workers(struct master *master, bool expected)
{
    int left = 0, status;

    for (int i = 0; i < master->worker_count; i++) {
        if (master->workers[i] && waitpid(master->workers[i], &status, WNOHANG) > 0) {
            if (!expected)
                complain("worker %d (pid %d) ended with %s %d; replacing it", i + 1,
                         master->workers[i], WIFSIGNALED(status) ? "signal" : "status",
                         WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
            master->workers[i] = 0;
        }
        left += master->workers[i] != 0;
    }
    return left;
}

static int await_signal(const struct master *master, bool briefly)
{
    struct timespec pause = {.tv_nsec = RESTART_INTERVAL_NS};
    return sigtimedwait(&master->signals, NULL, briefly ? &pause : NULL);
}

static void signal_workers(const struct master *master, int number)
{
    for (int i = 0; i < master->worker_count; i++) {
        if (master->workers[i])
            kill(master->workers[i], number);
    }
}

static void stop_workers(struct master *master)
{
    int64_t deadline = ratemap_now(master->map) + STOP_PATIENCE_NS;

    for (int i = 0; i < master->worker_count; i++)
        close(master->sockets[i]);
    signal_workers(master, SIGTERM);
    while (reap_workers(master, true) > 0) {
        if (ratemap_now(master->map) > deadline)
            signal_workers(master, SIGKILL);
        await_signal(master, true);
    }
}

static void supervise(struct master *master)
{
    for (;;) {
        int number = await_signal(master, !start_missing_workers(master));
        if (number == SIGTERM || number == SIGINT)
            return;
        if (number == SIGHUP)
            reload(master->map, master->policy_file);
        reap_workers(master, false);
    }
}

static void take_over_signals(struct master *master)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would hide the workers' deaths */
    sigemptyset(&master->signals);
    sigaddset(&master->signals, SIGTERM);
    sigaddset(&master->signals, SIGINT);
    sigaddset(&master->signals, SIGHUP);
    sigaddset(&master->signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &master->signals, NULL);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int usable_cpus(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    return count < WORKERS_MAX ? count : WORKERS_MAX;
}

static void announce(const struct endpoint *endpoint, int workers, bool as_json)
{
    char url[sizeof endpoint->host + sizeof "http://:65535"];

    snprintf(url, sizeof url, "http://%s:%d", endpoint->host, endpoint->port);
    if (as_json) {
        json_object *object = json_object_new_object();
        json_add_text(object, "url", url);
        json_add_count(object, "port", (uint64_t)endpoint->port);
        json_add_count(object, "workers", (uint64_t)workers);
        json_print(object);
    } else {
        printf("listening on %s with %d worker%s\n", url, workers, workers == 1 ? "" : "s");
    }
    fflush(stdout);
}

static bool run_workers(struct master *master, const struct endpoint *endpoint, bool as_json)
{
    take_over_signals(master);

    bool ok = start_first_worker(master);
    if (ok) {
        start_missing_workers(master);
        announce(endpoint, master->worker_count, as_json);
        supervise(master);
    }
    stop_workers(master);
    return ok;
}

static int serve(const struct arguments *arguments)
{
    struct master master = {.idle_seconds = 30, .worker_count = usable_cpus(), .ready_fd = -1};
    const char *address = arguments->options[OPTION_LISTEN];
    struct endpoint endpoint;

    if (!option_number(arguments, OPTION_WORKERS, WORKERS_MAX, &master.worker_count) ||
        !option_number(arguments, OPTION_IDLE_TIMEOUT, IDLE_SECONDS_MAX, &master.idle_seconds))
        return EXIT_ERROR;

    raise_descriptor_limit();
    master.policy_file = arguments->options[OPTION_CONFIG];
    master.map = open_config(arguments, 0);
    bool ok = master.map && listen_on(address ? address : "127.0.0.1:8080", master.sockets,
                                      master.worker_count, &endpoint);
    ok = ok && run_workers(&master, &endpoint, arguments->options[OPTION_JSON] != NULL);
    ratemap_close(master.map);
    return ok ? EXIT_DONE : EXIT_ERROR;
}

const struct command serve_command = {
    .name = "serve",
    .synopsis = "-c FILE [--listen ADDR:PORT] [--workers N] [--idle-timeout SECONDS]",
    .summary = "answer checks over HTTP",
    .details =
        "Answers /check/POLICY[,POLICY...]?key=K&cost=C with 200 or 429, where the key\n"
        "defaults to the client's address; /auth for a proxy's forward-auth call, by the\n"
        "routes; /metrics; and /healthz. Dead workers are replaced, and cluster\n"
        "policies need no `ratemap sync` beside it. SIGHUP applies the policy file again, and\n"
        "SIGTERM stops the server.",
    .options = TAKES(OPTION_LISTEN) | TAKES(OPTION_WORKERS) | TAKES(OPTION_IDLE_TIMEOUT),
    .run = serve,
};
