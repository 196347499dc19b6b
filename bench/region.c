/* Times operations on a whole region. Each run takes one sample, and prints it as JSON.
 *
 *   bench-region start POLICY                opens, and makes a first check
 *   bench-region reconfigure POLICY CHANGED  fills the table, applies CHANGED, and counts the keys
 *   bench-region save POLICY COPY            fills the table, copies the region, and saves it
 *   bench-region library                     which library this is
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <ratemap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "runner/support.h"
#include "runner/timer.h"
#include "runner/traffic.h"

static ratemap *open_or_exit(const char *policy_text)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(policy_text, &error);

    if (!map)
        errx(error.code == RATEMAP_ERR_MEMORY ? EXIT_SKIPPED : EXIT_FAILURE, "%s", error.message);
    return map;
}

static void expect_ok(int status)
{
    if (status != RATEMAP_OK)
        errx(EXIT_FAILURE, "%s", ratemap_strerror(status));
}

static ratemap_decision admit(ratemap_policy *policy, uint64_t number)
{
    struct key key = key_numbered(number);
    ratemap_decision decision;

    expect_ok(ratemap_check(policy, &key, KEY_BYTES, 1, &decision));
    return decision;
}

static ratemap_policy_info describe(const ratemap_policy *policy)
{
    ratemap_policy_info info = {.size = sizeof info};

    expect_ok(ratemap_policy_describe(policy, &info));
    return info;
}

static void time_start(const char *policy_text)
{
    int64_t start_ns = monotonic_ns();
    ratemap *map = open_or_exit(policy_text);
    ratemap_decision decision = admit(ratemap_find(map, "bench"), 0);
    int64_t elapsed_ns = monotonic_ns() - start_ns;

    printf("{\"ns\": %" PRId64 ", \"used\": %.0f, \"table_bytes\": %" PRIu64 "}\n", elapsed_ns,
           decision.limit - decision.remaining, describe(ratemap_find(map, "bench")).bytes);
    ratemap_close(map);
}

/* Returns the number of keys. */
static uint64_t fill(ratemap_policy *policy)
{
    uint64_t keys = describe(policy).keys;

    for (uint64_t number = 0; number < keys; number++)
        admit(policy, number);
    return keys;
}

static void time_reconfigure(const char *policy_text, const char *changed_text)
{
    ratemap *map = open_or_exit(policy_text);
    ratemap_policy *policy = ratemap_find(map, "bench");
    ratemap_stats stats = {.size = sizeof stats};
    uint64_t keys = fill(policy);

    int64_t start_ns = monotonic_ns();
    expect_ok(ratemap_apply_text(map, changed_text, NULL));
    int64_t applied_ns = monotonic_ns();
    expect_ok(ratemap_policy_stats(policy, &stats));
    int64_t counted_ns = monotonic_ns();

    if (stats.live_keys != keys)
        errx(EXIT_FAILURE, "%" PRIu64 " of %" PRIu64 " keys were kept, and %" PRIu64 " evicted",
             stats.live_keys, keys, stats.evicted);
    printf("{\"apply\": %.3f, \"stats\": %.3f}\n", (double)(applied_ns - start_ns) / (double)keys,
           (double)(counted_ns - applied_ns) / (double)keys);
    ratemap_close(map);
}

static struct {
    atomic_bool is_running, must_stop;
    int64_t longest_ns;
} checker;

static void *check_until_stopped(void *policy)
{
    uint64_t keys = describe(policy).keys;

    for (uint64_t number = 0; !checker.must_stop; number++) {
        int64_t start_ns = monotonic_ns();
        admit(policy, number % keys);

        int64_t elapsed_ns = monotonic_ns() - start_ns;
        if (checker.is_running && elapsed_ns > checker.longest_ns)
            checker.longest_ns = elapsed_ns;
        checker.is_running = true;
    }
    return NULL;
}

/* The kernel copies it, which is the fastest way. */
static void copy_file(const char *from_path, const char *to_path)
{
    int from = open(from_path, O_RDONLY), to = open(to_path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    ssize_t copied;

    while ((copied = sendfile(to, from, NULL, INT32_MAX)) > 0)
        continue;
    if (copied < 0 || close(to) != 0 || close(from) != 0)
        err(EXIT_FAILURE, "cannot copy %s", from_path);
}

/* The timed save replaces an earlier one, as a timer's does, while a thread checks keys. */
static void time_save(const char *policy_text, const char *copy_path)
{
    ratemap *map = open_or_exit(policy_text);
    ratemap_policy *policy = ratemap_find(map, "bench");
    pthread_t thread;

    fill(policy);
    expect_ok(ratemap_save(map, NULL, NULL));

    int64_t start_ns = monotonic_ns();
    copy_file(ratemap_region_path(map), copy_path);
    int64_t copy_ns = monotonic_ns() - start_ns;

    if (pthread_create(&thread, NULL, check_until_stopped, policy) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    while (!checker.is_running)
        continue;
    start_ns = monotonic_ns();
    expect_ok(ratemap_save(map, NULL, NULL));
    int64_t save_ns = monotonic_ns() - start_ns;
    checker.must_stop = true;
    pthread_join(thread, NULL);

    printf("{\"copy\": %.3f, \"save\": %.3f, \"longest check\": %.3f}\n", (double)copy_ns / 1e6,
           (double)save_ns / 1e6, (double)checker.longest_ns / 1e6);
    ratemap_close(map);
}

/* Plain lines, since a path may hold anything. The version's text lies inside the library. */
static void print_library(void)
{
    Dl_info library;

    if (!dladdr(ratemap_version(), &library))
        errx(EXIT_FAILURE, "cannot tell which library is loaded");
    printf("%s\n%s\n%s\n", ratemap_version(), BUILT_WITH, library.dli_fname);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "start") == 0)
        time_start(argv[2]);
    else if (argc == 4 && strcmp(argv[1], "reconfigure") == 0)
        time_reconfigure(argv[2], argv[3]);
    else if (argc == 4 && strcmp(argv[1], "save") == 0)
        time_save(argv[2], argv[3]);
    else if (argc == 2 && strcmp(argv[1], "library") == 0)
        print_library();
    else
        errx(EXIT_USAGE,
             "usage: start POLICY | reconfigure POLICY CHANGED | save POLICY COPY | library");
    return EXIT_SUCCESS;
}
