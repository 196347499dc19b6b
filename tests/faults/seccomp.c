/* A seccomp filter makes `membarrier` fail, before or after the library is loaded. Policies still
 * change beside running checks, and every count stays exact. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "handle/map.h"
#include "support/standalone.h"

#define LIMIT   1000
#define CHANGES 20
#define SKIPPED 77

static ratemap *map;
static atomic_bool is_over;
static int admitted[KEY_ALGORITHMS];

static void block_membarrier(int number, unsigned flags)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)number),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(steps), steps};

    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) == 0);
    REQUIRE(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) == -1 && errno == number);
}

/* Each number gives tables of another size, so that the old ones are retired. */
static struct policies_text version(int number)
{
    return every_algorithm("private", LIMIT, endless_period(), 1 + number % 2 * 20);
}

static bool check(size_t algorithm)
{
    uint64_t key = 0;
    int status = ratemap_check(ratemap_policy_at(map, algorithm), &key, sizeof key, 1, NULL);

    REQUIRE(status >= 0);
    admitted[algorithm] += status == RATEMAP_OK;
    return status == RATEMAP_OK;
}

static void *keep_checking(void *unused)
{
    for (size_t i = 0; !is_over; i++)
        check(i % KEY_ALGORITHMS);
    return unused;
}

static void change_beside_checks(void (*after_start)(void))
{
    pthread_t checker;

    map = must_open(version(0).text);
    REQUIRE(pthread_create(&checker, NULL, keep_checking, NULL) == 0);
    if (after_start)
        after_start();
    for (int i = 1; i <= CHANGES; i++)
        must_apply(map, version(i).text);
    is_over = true;
    pthread_join(checker, NULL);

    FOR_ALGORITHMS (algorithm) {
        while (check(algorithm) && admitted[algorithm] <= LIMIT)
            continue;
        REQUIRE(admitted[algorithm] == LIMIT);
    }
    must_verify(map);
}

static int retired_views(void)
{
    int count = 0;

    for (const struct region_view *view = map->retired; view; view = view->next)
        count++;
    return count;
}

static void block_in_all_threads(void)
{
    block_membarrier(EPERM, SECCOMP_FILTER_FLAG_TSYNC);
}

/* No grace period is possible, so nothing that a check may be reading is freed. */
static void filter_after_open(void)
{
    change_beside_checks(block_in_all_threads);
    REQUIRE(retired_views() >= CHANGES);
}

static void filter_between_load_and_open(void)
{
    block_membarrier(ENOSYS, 0);
    change_beside_checks(NULL);
    REQUIRE(retired_views() >= CHANGES);
}

static void *change_under_filter(void *unused)
{
    block_membarrier(EPERM, 0);
    must_apply(map, version(1).text);
    return unused;
}

static void filter_in_one_thread(void)
{
    pthread_t thread;

    map = must_open(version(0).text);
    REQUIRE(pthread_create(&thread, NULL, change_under_filter, NULL) == 0);
    pthread_join(thread, NULL);
    REQUIRE(retired_views() > 0);
    must_apply(map, version(2).text);
    REQUIRE(retired_views() == 0);
}

static void filter_before_load(void)
{
    block_membarrier(EPERM, 0);
    execl("/proc/self/exe", "seccomp", "filtered", NULL);
    err(EXIT_FAILURE, "exec");
}

int main(int argc, char **argv)
{
    static void (*const cases[])(void) = {filter_before_load, filter_after_open,
                                          filter_between_load_and_open, filter_in_one_thread};

    (void)argv;
    if (argc > 1) {
        change_beside_checks(NULL);
        REQUIRE(retired_views() == 0); /* liburcu uses fences */
        ratemap_close(map);
        return EXIT_SUCCESS;
    }
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0)
        err(SKIPPED, "membarrier is already unavailable");
    if (prctl(PR_GET_SECCOMP) < 0)
        err(SKIPPED, "seccomp is unavailable");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pid_t child = fork();
        if (child == 0) {
            cases[i]();
            ratemap_close(map);
            exit(EXIT_SUCCESS);
        }
        must_finish(child);
    }
    return EXIT_SUCCESS;
}
