/* A region written by an earlier release must still open, in the same boot and in a later one. It
 * must report and decide exactly like a region that this build created and sent the same traffic.
 *
 *   stored-region check RELEASE POLICY-FILE REGION [SNAPSHOT]
 *   stored-region write RELEASE POLICY-FILE REGION [SNAPSHOT]
 *
 * The same holds for a region that is created from a stored snapshot.
 *
 * The policy file names "region" and "snapshot" in the working directory. A stored region is
 * followed by one permit.
 */
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host_clock.h"
#include "base/read_file.h"
#include "release/region_dump.h"
#include "release/traffic.h"
#include "release/traffic_1_1.h"
#include "support/records.h"
#include "support/standalone.h"

#define REGION   "region"
#define SNAPSHOT "snapshot"

/* The position of the boot id in format version 1. */
#define BOOT_ID_OFFSET 24
#define BOOT_ID_BYTES  40

static bool has_records; /* the release is 1.1 or later */

static void copy(FILE *from, FILE *to, long bytes)
{
    REQUIRE(from && to);
    for (long i = 0; i < bytes; i++)
        REQUIRE(fputc(fgetc(from), to) != EOF);
    REQUIRE(!ferror(from) && !feof(from));
}

static long size_of(const char *path)
{
    struct stat status;

    REQUIRE(stat(path, &status) == 0);
    return status.st_size;
}

static void copy_file(const char *source, const char *target)
{
    FILE *from = fopen(source, "rb"), *to = fopen(target, "wb");

    copy(from, to, size_of(source));
    REQUIRE(fclose(to) == 0 && fclose(from) == 0 && chmod(target, 0600) == 0);
}

static void store(const char *path, ratemap_permit permit)
{
    FILE *from = fopen(REGION, "rb"), *to = fopen(path, "wb");

    copy(from, to, size_of(REGION));
    REQUIRE(fwrite(&permit, sizeof permit, 1, to) == 1 && fclose(to) == 0 && fclose(from) == 0);
}

/* Replaces the boot id, so that the test behaves the same on every host. */
static ratemap_permit restore(const char *path, const char boot_id[BOOT_ID_BYTES])
{
    ratemap_permit permit;
    FILE *from = fopen(path, "rb"), *to = fopen(REGION, "wb");

    copy(from, to, size_of(path) - (long)sizeof permit);
    REQUIRE(fread(&permit, sizeof permit, 1, from) == 1 && fclose(from) == 0);
    REQUIRE(fseek(to, BOOT_ID_OFFSET, SEEK_SET) == 0 && fwrite(boot_id, BOOT_ID_BYTES, 1, to) == 1);
    REQUIRE(fclose(to) == 0 && chmod(REGION, 0600) == 0);
    return permit;
}

static ratemap *open_file(const char *policy_file, uint64_t flags)
{
    ratemap_options options = {.size = sizeof options, .policy_file = policy_file, .flags = flags};
    ratemap_error error;
    ratemap *map = ratemap_open_with(&options, &error);

    if (!map)
        errx(EXIT_FAILURE, "%s", error.message);
    return map;
}

/* Starts with a different policy, so that the region has been reconfigured and has punched
 * holes. */
static ratemap_permit create_region(const char *policy_file)
{
    ratemap_error error;

    traffic_set_minute(0);
    ratemap *map = must_open("[ratemap]\nregion = /proc/self/cwd/" REGION "\nclock = system\n"
                             "[policy gone]\nlimit = 1/s\nkeys = 64");
    if (ratemap_apply(map, policy_file, &error) != RATEMAP_OK)
        errx(EXIT_FAILURE, "%s", error.message);

    ratemap_permit permit = traffic_replay(map);
    if (has_records)
        traffic_1_1_replay(map);
    ratemap_close(map);
    return permit;
}

static double remaining(ratemap_policy *policy, const char *key)
{
    ratemap_decision decision;

    REQUIRE(ratemap_peek(policy, key, strlen(key), 1, &decision) >= 0);
    return decision.remaining;
}

/* "steady" was charged 3 at minute 50 and 4 at minute 62, at 10 an hour; it is now minute 71. */
static void require_known_counts(ratemap *map)
{
    static const struct {
        const char *policy;
        double remaining;
    } known[] = {
        {"token", 10 - 7 + 21 / 6.0},
        {"leaky", 10 - 7 + 21 / 6.0},
        {"fixed", 10 - 4},
        {"anchored", 10 - 7},
        {"counter", 10 - 4 - 2}, /* 3 × 49/60, rounded down */
        {"log", 10 - 7},
        {"permits", 10 - 7},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        double found = remaining(ratemap_find(map, known[i].policy), "steady");
        if (fabs(found - known[i].remaining) > 0.001)
            errx(EXIT_FAILURE, "%s has %g left, not %g", known[i].policy, found,
                 known[i].remaining);
    }
}

/* The first record gives the region its record table. */
static void require_usage_under_an_override(ratemap *map)
{
    static const char *const names[] = {"fixed", "anchored", "counter", "log"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ratemap_policy *policy = ratemap_find(map, names[i]);
        double before = remaining(policy, "steady");

        override(policy, "steady", "30/h");
        REQUIRE(remaining(policy, "steady") == before + 20);
    }
}

static char *verify_and_dump(const char *policy_file, ratemap_permit permit)
{
    traffic_set_minute(71);
    ratemap *attached = open_file(policy_file, RATEMAP_OPEN_ATTACH_ONLY);
    must_verify(attached);
    REQUIRE(!ratemap_differs(attached)); /* the policy file is still parsed the same way */
    ratemap_close(attached);

    ratemap *map = open_file(policy_file, 0);
    ratemap_policy *permits = ratemap_find(map, "permits");
    if (permits) {
        require_known_counts(map);
        REQUIRE(remaining(permits, "holder") == 8);
        REQUIRE(ratemap_release(permits, permit) == RATEMAP_OK);
        REQUIRE(remaining(permits, "holder") == 10);
    }

    if (has_records)
        traffic_1_1_require_known_state(map);

    char *report = region_dump(map, has_records);
    if (permits)
        require_usage_under_an_override(map);
    must_verify(map);
    ratemap_close(map);
    REQUIRE(unlink(REGION) == 0);
    return report;
}

static void count_change(const ratemap_change *change, void *count)
{
    /* Only a region with a concurrency policy needs the second. */
    if (strcmp(change->summary, "denial_log 0 -> 4096") != 0 &&
        strcmp(change->summary, "denial_log 0 -> 4096; max_owned_permits 0 -> 4096") != 0)
        errx(EXIT_FAILURE, "unexpected change: %s %s", change->action, change->summary);
    ++*(int *)count;
}

static bool has_denial_log(const char *policy_file)
{
    ratemap_record_stats stats = {.size = sizeof stats};
    ratemap *map = open_file(policy_file, RATEMAP_OPEN_ATTACH_ONLY);

    REQUIRE(ratemap_region_record_stats(map, &stats) == RATEMAP_OK);
    ratemap_close(map);
    return stats.denial_log > 0;
}

/* A region of release 1.0 has no denial log. Applying its own file adds that, and nothing else. */
static void require_apply_to_report_the_denial_log(const char *policy_file)
{
    bool had_log = has_denial_log(policy_file);
    int changes = 0;
    ratemap_apply_options options = {.size = sizeof options,
                                     .policy_file = policy_file,
                                     .report = count_change,
                                     .context = &changes};

    REQUIRE(ratemap_apply_with(NULL, &options, NULL) == RATEMAP_OK);
    REQUIRE(changes == !had_log && has_denial_log(policy_file));
    REQUIRE(unlink(REGION) == 0);
}

static void require_same_lines(const char *stored, const char *fresh)
{
    while (*stored || *fresh) {
        int length = (int)strcspn(stored, "\n") + 1;
        if (strncmp(stored, fresh, (size_t)length) != 0)
            errx(EXIT_FAILURE, "\nstored: %.*s fresh: %.*s", length, stored,
                 (int)strcspn(fresh, "\n"), fresh);
        stored += length;
        fresh += length;
    }
}

static char *dump_snapshot(const char *policy_file)
{
    traffic_set_minute(71);
    ratemap_close(open_file(policy_file, 0));
    REQUIRE(unlink(SNAPSHOT) == 0);
    return verify_and_dump(policy_file, (ratemap_permit){0});
}

static void check_snapshot(const char *policy_file, const char *path, bool writes)
{
    create_region(policy_file);

    ratemap *map = open_file(policy_file, 0);
    REQUIRE(ratemap_save(map, NULL, NULL) == RATEMAP_OK && unlink(REGION) == 0);
    ratemap_close(map);
    if (writes)
        copy_file(SNAPSHOT, path);

    char *fresh = dump_snapshot(policy_file);
    copy_file(path, SNAPSHOT);
    char *stored = dump_snapshot(policy_file);
    require_same_lines(stored, fresh);
    free(stored);
    free(fresh);
}

int main(int argc, char **argv)
{
    char folder[] = "/tmp/ratemap-stored-XXXXXX";

    if (argc < 5 || argc > 6 || argv[3][0] != '/' || argv[4][0] != '/' || argv[argc - 1][0] != '/')
        errx(2, "usage: check|write RELEASE POLICY-FILE REGION [SNAPSHOT], with absolute paths");
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);

    const char *policy_file = argv[3], *path = argv[4];
    bool writes = strcmp(argv[1], "write") == 0;
    has_records = strcmp(argv[2], "1.0") != 0;

    ratemap_permit permit = create_region(policy_file);
    if (writes)
        store(path, permit);

    char *fresh = verify_and_dump(policy_file, permit);
    char boots[2][BOOT_ID_BYTES] = {"an earlier boot"};
    host_read("/proc/sys/kernel/random/boot_id", boots[1], sizeof boots[1]);
    for (size_t i = 0; i < COUNT_OF(boots); i++) {
        char *stored = verify_and_dump(policy_file, restore(path, boots[i]));
        require_same_lines(stored, fresh);
        free(stored);
    }
    restore(path, boots[1]);
    require_apply_to_report_the_denial_log(policy_file);
    if (argc == 6)
        check_snapshot(policy_file, argv[5], writes);
    free(fresh);
    REQUIRE(rmdir(folder) == 0);
    return EXIT_SUCCESS;
}
