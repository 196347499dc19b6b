/* `ratemap serve`. The master opens the region and the sockets, and replaces workers that die. It
 * keeps every socket open, so that connections are not lost while a worker is being replaced. It
 * runs no syncer, because it forks.
 *
 * The admin listener has the last worker to itself, because its calls can wait for a lock or Redis.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"
#include "number.h"
#include "policy_file.h"
#include "serve/grpc/grpc_server.h"
#include "serve/listen.h"
#include "serve/server.h"

#define WORKERS_MAX      512
#define IDLE_SECONDS_MAX 86400

/* A worker that cannot start must not make the master spin. */
#define RESTART_INTERVAL_NS (100 * NS_PER_MS)

#define STOP_TIMEOUT_NS ((WORKER_GRACE_SECONDS + 2) * NS_PER_SECOND)

struct master {
    struct server server;
    const char *policy_file;
    int idle_seconds;
    int worker_count; /* including the admin listener's */
    struct endpoint listener, admin, envoy;
    bool has_admin, has_envoy;
    sigset_t stop_signals, signals; /* blocked, and received by sigtimedwait */
    int sockets[WORKERS_MAX + 1];
    int envoy_sockets[WORKERS_MAX + 1]; /* -1 where there is none */
    pid_t workers[WORKERS_MAX + 1];     /* 0 where there is none */
    int64_t start_allowed_ns[WORKERS_MAX + 1];
    int ready_fd; /* the pipe on which the first worker reports its start-up; or -1 */
};

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Every worker runs a syncer even before a policy needs it, so that one can always take over. If a
 * needed syncer cannot start, only the first worker gives up: later ones have traffic to answer. */
static bool start_syncer(struct server *server, int ready_fd)
{
    bool ok = limiter_start_syncer(server);

    return ready_fd < 0 || (write(ready_fd, &ok, sizeof ok) > 0 && close(ready_fd) == 0 && ok);
}

static void close_sockets(const struct master *master, int index)
{
    close(master->sockets[index]);
    if (master->envoy_sockets[index] >= 0)
        close(master->envoy_sockets[index]);
}

static int run_in_child(struct master *master, int index, pid_t parent)
{
    struct server *server = &master->server;

    /* getppid detects a master that died before prctl took effect. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        return EXIT_ERROR;
    for (int other = 0; other < master->worker_count; other++) {
        if (other != index)
            close_sockets(master, other);
    }
    server->number = index + 1;
    server->is_admin = master->has_admin && server->number == master->worker_count;
    bool ok = start_syncer(server, master->ready_fd) &&
              event_loop_run(server, master->sockets[index], master->envoy_sockets[index],
                             master->idle_seconds);
    limiter_close(server);
    return ok ? EXIT_OK : EXIT_ERROR;
}

static void start_worker(struct master *master, int index)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child == 0)
        exit(run_in_child(master, index, parent));
    if (child < 0)
        print_error("cannot start worker %d: %s", index + 1, strerror(errno));
    master->workers[index] = child > 0 ? child : 0;
    master->start_allowed_ns[index] = now_ns() + RESTART_INTERVAL_NS;
}

/* It starts alone, so that no request is accepted before the first connection to Redis. */
static bool start_first_worker(struct master *master)
{
    int ends[2];
    bool is_ready = false;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return print_error("cannot start worker 1: %s", strerror(errno));
    master->ready_fd = ends[1];
    start_worker(master, 0);
    master->ready_fd = -1;
    close(ends[1]);
    if (read(ends[0], &is_ready, sizeof is_ready) <= 0 && master->workers[0])
        print_error("worker 1 ended before it was ready");
    close(ends[0]);
    return is_ready;
}

/* Returns whether all are running. */
static bool start_missing_workers(struct master *master)
{
    bool all = true;

    for (int i = 0; i < master->worker_count; i++) {
        if (!master->workers[i] && now_ns() >= master->start_allowed_ns[i])
            start_worker(master, i);
        all = all && master->workers[i];
    }
    return all;
}

/* Returns the number that are still running. */
static int reap_workers(struct master *master, bool expected)
{
    int left = 0, status;

    for (int i = 0; i < master->worker_count; i++) {
        if (master->workers[i] && waitpid(master->workers[i], &status, WNOHANG) > 0) {
            if (!expected)
                print_error("worker %d (pid %d) ended with %s %d; replacing it", i + 1,
                            master->workers[i], WIFSIGNALED(status) ? "signal" : "status",
                            WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
            master->workers[i] = 0;
        }
        left += master->workers[i] != 0;
    }
    return left;
}

static int wait_for_signal(const struct master *master, bool briefly)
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
    int64_t deadline = now_ns() + STOP_TIMEOUT_NS;

    for (int i = 0; i < master->worker_count; i++)
        close_sockets(master, i);
    signal_workers(master, SIGTERM);
    while (reap_workers(master, true) > 0) {
        if (now_ns() > deadline)
            signal_workers(master, SIGKILL);
        wait_for_signal(master, true);
    }
}

static void warn_about_policies(const struct master *master)
{
    ratemap *map = master->server.ref->map;
    bool has_descriptors = ratemap_descriptor_section_at(map, 0);

    warn_about_unsupported_routes(map);
    if (master->has_envoy && !has_descriptors)
        print_error("warning: there is no [descriptor] section, so --envoy limits nothing");
    if (!master->has_envoy && has_descriptors)
        print_error("warning: without --envoy, this server does not use the [descriptor] sections");
}

static void supervise(struct master *master)
{
    for (;;) {
        int number = wait_for_signal(master, !start_missing_workers(master));
        if (number == SIGTERM || number == SIGINT)
            return;

        /* A reload and a new worker both need the current region. */
        int health = limiter_check_health(&master->server);
        if (number == SIGHUP && master->server.ref) {
            reload_policy_file(master->server.ref->map, master->policy_file);
            warn_about_policies(master);
        } else if (number == SIGHUP) {
            print_error("not reloaded: %s", ratemap_strerror(health));
        }
        reap_workers(master, false);
    }
}

static void block_signals(struct master *master)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, waitpid would miss workers */
    sigemptyset(&master->signals);
    sigaddset(&master->signals, SIGTERM);
    sigaddset(&master->signals, SIGINT);
    master->stop_signals = master->signals;
    sigaddset(&master->signals, SIGHUP);
    sigaddset(&master->signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &master->signals, NULL);
}

static int usable_cpus(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    return count < WORKERS_MAX ? count : WORKERS_MAX;
}

static void add_endpoint(json_object *object, const struct endpoint *endpoint)
{
    json_add_text(object, "url", endpoint->url);
    json_object_object_add(object, "port",
                           endpoint->path ? NULL : json_object_new_int(endpoint->port));
}

static void announce(const struct master *master, bool as_json)
{
    int workers = master->worker_count - master->has_admin;

    if (as_json) {
        json_object *object = json_object_new_object();
        add_endpoint(object, &master->listener);
        json_add_count(object, "workers", (uint64_t)workers);
        if (master->has_admin)
            add_endpoint(json_add_object(object, "admin"), &master->admin);
        if (master->has_envoy)
            add_endpoint(json_add_object(object, "envoy"), &master->envoy);
        json_print(object);
    } else {
        printf("listening on %s with %d worker%s%s%s%s%s\n", master->listener.url, workers,
               workers == 1 ? "" : "s", master->has_admin ? "; admin on " : "", master->admin.url,
               master->has_envoy ? "; Envoy's gRPC on " : "", master->envoy.url);
    }
    fflush(stdout);
}

static bool open_envoy_listener(struct master *master, const char *address)
{
    if (!grpc_is_supported)
        return print_error("this ratemap was built without --envoy; build it with nghttp2 and "
                           "protobuf-c");
    master->has_envoy = true;
    return listen_on("envoy", address, master->envoy_sockets, master->worker_count, &master->envoy);
}

static bool open_admin_listener(struct master *master, const char *address)
{
    struct endpoint *admin = &master->admin;

    if (!listen_on("admin", address, &master->sockets[master->worker_count], 1, admin))
        return false;
    master->has_admin = true;
    master->worker_count++;
    if (admin->is_loopback)
        master->server.loopback_name = admin->given.host;
    else if (!admin->path)
        print_error("warning: the admin listener at %s is not on a loopback address and has no "
                    "authentication, so anyone who can connect can lift limits and bans",
                    admin->url);
    return true;
}

static int serve(const struct arguments *arguments)
{
    struct master master = {.idle_seconds = 30, .worker_count = usable_cpus(), .ready_fd = -1};
    const char *address = arguments->options[OPTION_LISTEN];
    const char *admin = arguments->options[OPTION_ADMIN];
    const char *envoy = arguments->options[OPTION_ENVOY];
    struct rlimit files;

    if (!option_number(arguments, OPTION_WORKERS, WORKERS_MAX, &master.worker_count) ||
        !option_number(arguments, OPTION_IDLE_TIMEOUT, IDLE_SECONDS_MAX, &master.idle_seconds))
        return EXIT_ERROR;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    memset(master.envoy_sockets, -1, sizeof master.envoy_sockets);
    master.policy_file = arguments->options[OPTION_CONFIG];
    master.server = (struct server){.number = MASTER, .stop_signals = &master.stop_signals};
    bool ok = limiter_open(&master.server, master.policy_file) &&
              listen_on("listen", address ? address : "127.0.0.1:8080", master.sockets,
                        master.worker_count, &master.listener) &&
              (!envoy || open_envoy_listener(&master, envoy)) &&
              (!admin || open_admin_listener(&master, admin));
    if (ok) {
        warn_about_policies(&master);
        block_signals(&master);
        ok = start_first_worker(&master);
        if (ok) {
            start_missing_workers(&master);
            announce(&master, arguments->options[OPTION_JSON] != NULL);
            supervise(&master);
        }
        stop_workers(&master);
    }
    endpoint_remove(&master.listener);
    endpoint_remove(&master.admin);
    endpoint_remove(&master.envoy);
    limiter_close(&master.server);
    return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command serve_command = {
    .name = "serve",
    .synopsis = "-c FILE [--listen ADDRESS] [--envoy ADDRESS] [--admin ADDRESS] [--workers N] "
                "[--idle-timeout SECONDS]",
    .summary = "answer checks over HTTP",
    .details = "/check/POLICY[,POLICY...]?key=K&cost=C answers 200 or 429. The default key is the\n"
               "client's address. /auth checks a proxy's forward-auth request against the routes.\n"
               "There are also /metrics and /healthz. Workers that die are replaced, and cluster\n"
               "policies need no separate `ratemap sync`. SIGHUP applies the policy file again,\n"
               "and SIGTERM stops the server. --idle-timeout also limits the time to send one\n"
               "request, and to read one response.\n\n"
               "The --envoy listener is Envoy's rate limit service, over gRPC. It applies the\n"
               "[descriptor] sections. For Envoy's ext_authz, use the path prefix /auth.\n\n"
               "The --admin listener has a path for each command that changes or lists keys, such\n"
               "as POST /ban?key=K&for=1d and GET /show?key=K. It has no authentication.",
    .options = TAKES(OPTION_LISTEN) | TAKES(OPTION_ENVOY) | TAKES(OPTION_ADMIN) |
               TAKES(OPTION_WORKERS) | TAKES(OPTION_IDLE_TIMEOUT),
    .run = serve,
};
