/* A million checks make no system call and no allocation.
 *
 * The kernel kills the child at its first system call, and this program stands in for malloc. Two
 * more children make one of each on purpose, to show that both guards can fail.
 */
#include <dlfcn.h>
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <ratemap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { QUIET, ALLOCATED, FAILED, CALLED_THE_KERNEL, SKIP = 77 };

static volatile unsigned long allocations;

/* Counts an allocation, and finds the C library's function for it. */
static void count(void *function, const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);

    allocations++;
    memcpy(function, &symbol, sizeof symbol);
}

void *malloc(size_t size)
{
    void *(*next)(size_t);

    count(&next, "malloc");
    return next(size);
}

void *calloc(size_t items, size_t size)
{
    void *(*next)(size_t, size_t);

    count(&next, "calloc");
    return next(items, size);
}

void *realloc(void *old, size_t size)
{
    void *(*next)(void *, size_t);

    count(&next, "realloc");
    return next(old, size);
}

static bool allow_only_exit(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};

    return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static int watch(bool (*work)(ratemap *), ratemap *map)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        if (!allow_only_exit())
            _exit(SKIP);
        allocations = 0;
        bool ok = work(map);
        _exit(!ok ? FAILED : allocations > 0 ? ALLOCATED : QUIET);
    }
    if (child < 0 || waitpid(child, &status, 0) != child)
        err(EXIT_FAILURE, "fork");
    return WIFEXITED(status) ? WEXITSTATUS(status) : CALLED_THE_KERNEL;
}

/* Small tables and limits, so that inserts, evictions and denials all occur. */
static bool check_a_million_times(ratemap *map)
{
    ratemap_policy *policy;
    bool ok = true;

    for (size_t index = 0; (policy = ratemap_policy_at(map, index)); index++) {
        unsigned denied = 0;
        for (uint32_t i = 0; i < 1000000; i++) {
            ratemap_decision decision;
            uint32_t key = i % 8 ? i % 5 : i;
            int status =
                ratemap_check(policy, &key, sizeof key, 1 + i % 3, i % 2 ? &decision : NULL);
            ok = ok && status >= 0;
            denied += status == RATEMAP_DENIED;
        }
        ok = ok && denied > 0;
    }
    return ok;
}

static bool next_header(void *context, const char *name, size_t *cursor, ratemap_text *value)
{
    const char *text = strcmp(name, "content-type") == 0  ? "application/x-www-form-urlencoded"
                       : strncmp(name, "content", 7) == 0 ? ""
                                                          : "2.5";

    (void)context;
    *value = (ratemap_text){text, strlen(text)};
    return (*cursor)++ == 0;
}

static bool route_and_check(ratemap *map)
{
    static ratemap_match match;
    ratemap_http_request request = {sizeof request, .target = {"/a?b=c", 6},
                                    .peer_text = {"::1", 3}, .next_header = next_header,
                                    .body = {"d=e", 3}};
    ratemap_http_response response = {sizeof response, 302, .next_header = next_header};
    ratemap_header headers[RATEMAP_HEADERS_MAX];
    ratemap_decision decision, each[RATEMAP_ROUTE_POLICIES_MAX];
    bool ok = !ratemap_sync_is_wanted(map);

    /* The third request bans the client. */
    for (int i = 0; i < 5; i++)
        ok = ok && ratemap_route_match(map, &request, &match) == RATEMAP_OK &&
             ratemap_route_check(&match, &decision, each) >= 0 &&
             ratemap_headers(&decision, headers, RATEMAP_HEADERS_MAX) > 0 &&
             (!decision.allowed ||
              (match.count == 5 &&
               ratemap_settle(match.requests, each, match.count, &response) == RATEMAP_OK));
    return ok && check_a_million_times(map);
}

/* In each policy, the key 1 has an override that expires, 2 has credit, and 3 is banned. A fair
 * share has a weight instead of a limit, and no credit. */
static void set_records(ratemap *map)
{
    ratemap_policy *policy;
    ratemap_error error;

    for (size_t index = 0; (policy = ratemap_policy_at(map, index)); index++) {
        for (uint32_t key = RATEMAP_RECORD_OVERRIDE; key <= RATEMAP_RECORD_BAN; key++) {
            bool is_fair = index > 8;
            const char *limit = index == 6 ? "20" : index == 7 ? "20/month" : "20/10ms";
            ratemap_record record = {sizeof record,
                                     (ratemap_record_type)key,
                                     .policy = policy,
                                     .key = {(const char *)&key, sizeof key},
                                     .duration_ns = key == RATEMAP_RECORD_OVERRIDE ? 200000000 : 0,
                                     .limit =
                                         key == RATEMAP_RECORD_OVERRIDE && !is_fair ? limit : NULL,
                                     .weight = key == RATEMAP_RECORD_OVERRIDE && is_fair ? 2 : 0,
                                     .amount = key == RATEMAP_RECORD_CREDIT ? 1000 : 0};
            if (!(is_fair && key == RATEMAP_RECORD_CREDIT) &&
                ratemap_record_set(map, &record, &error) != RATEMAP_OK)
                errx(EXIT_FAILURE, "%s", error.message);
        }
    }
}

static bool read_the_clock(ratemap *map)
{
    (void)map;
    return clock_gettime(CLOCK_BOOTTIME, &(struct timespec){0}) == 0;
}

static bool call_the_kernel(ratemap *map)
{
    (void)map;
    return getppid() > 0;
}

static bool allocate(ratemap *map)
{
    (void)map;
    return !ratemap_open_text("[policy without.limit]", NULL);
}

int main(void)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(
        "[policy a]\nlimit = 9/10ms\nkeys = 99\n"
        "[policy b]\nlimit = 9/10ms\nkeys = 99\nalgorithm = leaky-bucket\n"
        "[policy c]\nlimit = 9/10ms\nkeys = 99\nalgorithm = fixed-window\nwhen_full = deny\n"
        "[policy d]\nlimit = 9/10ms\nkeys = 99\nalgorithm = fixed-window\nalign = first-request\n"
        "[policy e]\nlimit = 9/10ms\nkeys = 99\nalgorithm = sliding-log\n"
        "[policy f]\nlimit = 9/10ms\nkeys = 99\nalgorithm = sliding-counter\n"
        "[policy g]\nlimit = 9\nhold = 10ms\nkeys = 99\nalgorithm = concurrency\n"
        "[policy h]\nlimit = 9/month\nkeys = 99\ntimezone = Europe/Berlin\n"
        "[policy i]\nlimit = 2/s\nkeys = 99\nban = 1ms, 2ms\nban_scope = client\n"
        "[policy j]\nlimit = 9/10ms\nkeys = 99\nalgorithm = fair-share\n"
        "[policy k]\nlimit = 9\nhold = 10ms\nalgorithm = fair-share\n"
        "[ratemap]\nmax_auto_bans = 9\n"
        "[route p]\nmatch = *\nhost = 2*\napply = c by form:d\nrefund_on = 302\ncontinue = on\n"
        "[route q]\nmatch = *\napply = d by ip/24\ncost = response-header:n\ncontinue = on\n"
        "[route r]\nmatch = /a\napply = a by ip, b by query:b, i\n",
        &error);
    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);

    /* A thread's first check may do both. */
    ratemap_check(ratemap_find(map, "a"), "first", 5, 1, NULL);

    if (watch(read_the_clock, map) != QUIET)
        errx(SKIP, "this machine has no seccomp, or needs a system call to read its clock");
    if (watch(call_the_kernel, map) != CALLED_THE_KERNEL || watch(allocate, map) != ALLOCATED)
        errx(EXIT_FAILURE, "a guard missed a deliberate offence");

    static const char *const verdicts[] = {"were quiet", "allocated", "failed",
                                           "made a system call or crashed"};
    int verdict = watch(route_and_check, map);
    set_records(map);
    verdict = verdict == QUIET ? watch(route_and_check, map) : verdict;
    printf("the checks %s\n", verdicts[verdict]);
    ratemap_close(map);
    return verdict;
}
