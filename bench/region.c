/* Times operations on a whole region. Each run takes one sample, and prints it as JSON.
 *
 *   bench-region start POLICY             opens, and makes a first check
 *   bench-region reconfigure POLICY CHANGED    fills the table, applies CHANGED, and counts the
 * keys bench-region library                  which library this is
 */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <ratemap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void time_reconfigure(const char *policy_text, const char *changed_text)
{
    ratemap *map = open_or_exit(policy_text);
    ratemap_policy *policy = ratemap_find(map, "bench");
    ratemap_stats stats = {.size = sizeof stats};
    uint64_t keys = describe(policy).keys;

    for (uint64_t number = 0; number < keys; number++)
        admit(policy, number);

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
    else if (argc == 2 && strcmp(argv[1], "library") == 0)
        print_library();
    else
        errx(EXIT_USAGE, "usage: start POLICY | reconfigure POLICY CHANGED | library");
    return EXIT_SUCCESS;
}
