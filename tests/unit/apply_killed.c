/* Killing an apply at every instruction. The test single-steps it and copies the region each time
 * its bytes change. Each copy is what a kill at that instruction would have left. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/named_region.h"

SUITE(apply_killed);

#define KEYS       3
#define FILE_BYTES 65536

struct image {
    ssize_t length;
    char bytes[FILE_BYTES];
};

struct change {
    size_t from;
    size_t to;
    int64_t now_ns;
    const char *copy;
};

/* Key n has used n + 1. The limit is 4 before the apply and 5 after it. */
static struct text policy_version(const char *path, const struct change *change, bool is_new)
{
    struct settings policy = policy_text(is_new ? change->to : change->from, is_new ? 5 : 4,
                                         endless_period(), "keys = 1");
    struct text rest;

    snprintf(rest.text, sizeof rest.text, "denial_log = 8\nmax_owned_permits = 4\n%s", policy.text);
    return region_text(path, rest.text);
}

static int keys_with_wrong_counts(ratemap *map, const struct change *change, int extra)
{
    int wrong = 0;

    for (uint64_t key = 0; key < KEYS; key++) {
        ratemap_decision left;
        ratemap_peek_at(ratemap_find(map, "p"), &key, sizeof key, 0, change->now_ns, &left);
        wrong += left.limit - left.remaining != (double)key + 1 + (key == 0 ? extra : 0);
    }
    return wrong;
}

/* If `is_used` is set, checks run on the half-applied region before the next apply completes it. */
static bool recovers(const struct image *image, const struct change *change, bool is_used)
{
    struct text text = policy_version(change->copy, change, true);
    ratemap_options options = {sizeof options, NULL, text.text, RATEMAP_OPEN_ATTACH_ONLY};
    int fd = open(change->copy, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool ok = write(fd, image->bytes, (size_t)image->length) == image->length;

    close(fd);
    ratemap *map = ratemap_open_with(&options, NULL);
    if (is_used)
        ok = ok && check_number(ratemap_find(map, "p"), 0, change->now_ns, NULL) == RATEMAP_OK &&
             keys_with_wrong_counts(map, change, 1) == 0;
    ok = ok && ratemap_apply_text(NULL, text.text, NULL) == RATEMAP_OK && !ratemap_differs(map) &&
         keys_with_wrong_counts(map, change, is_used) == 0 &&
         allocated_bytes(change->copy) == ratemap_region_bytes(map) &&
         ratemap_region_bytes(map) < ratemap_region_peak_bytes(map);
    ratemap_close(map);
    return ok;
}

struct apply_job {
    ratemap *map;
    struct text text;
};

static int64_t apply(void *context, int index)
{
    const struct apply_job *job = context;

    (void)index;
    return ratemap_apply_text(job->map, job->text.text, NULL) == RATEMAP_OK ? 0 : RACER_FAILED;
}

static void kill_at_every_step(size_t from, size_t to)
{
    static struct image seen, next;
    struct change change = {from, to, 0, scratch_path("copy")};
    const char *path = scratch_numbered(from * KEY_ALGORITHMS + to);
    ratemap *map = open_text("%s", policy_version(path, &change, false).text);
    int fd = open(path, O_RDONLY), status = 0, states = 0, failures = 0;

    change.now_ns = ratemap_now(map);
    for (uint64_t key = 0; key < KEYS; key++) {
        for (uint64_t i = 0; i <= key; i++)
            check_number(ratemap_find(map, "p"), key, change.now_ns, NULL);
    }

    pid_t child =
        start_traced(apply, &(struct apply_job){map, policy_version(path, &change, true)});

    /* Until the file has grown, only a system call can change it. */
    seen.length = pread(fd, seen.bytes, sizeof seen.bytes, 0);
    ssize_t old_length = seen.length;
    while (ptrace(seen.length <= old_length ? PTRACE_SYSCALL : PTRACE_SINGLESTEP, child, NULL,
                  NULL) == 0 &&
           waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
        next.length = pread(fd, next.bytes, sizeof next.bytes, 0);
        if (next.length == seen.length && memcmp(next.bytes, seen.bytes, (size_t)next.length) == 0)
            continue;
        seen = next;
        states++;
        failures += !recovers(&seen, &change, false) + !recovers(&seen, &change, true);
    }
    close(fd);
    cr_expect(status == 0 && seen.length < FILE_BYTES);
    cr_expect_gt(states, 5 * KEYS);
    cr_expect_eq(failures, 0, "%d of %d, from %zu to %zu", failures, 2 * states, from, to);
}

/* There is one case for each way in which a migrated key's state is initialized. */
Test(apply_killed, a_kill_at_any_instruction_leaves_a_working_region_that_the_next_apply_completes)
{
#ifdef RATEMAP_SANITIZED
    skip_test("a sanitizer adds too many instructions");
#endif
    scratch_under("/dev/shm");
    kill_at_every_step(ALGORITHM_token_bucket, ALGORITHM_sliding_log);
    kill_at_every_step(ALGORITHM_sliding_log, ALGORITHM_sliding_log);
    kill_at_every_step(ALGORITHM_concurrency, ALGORITHM_concurrency);
}
