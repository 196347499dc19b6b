/* Makes each allocation and each system call of the library fail in turn. A call may then return an
 * error, but no count is lost, no descriptor leaks, and the next attempt succeeds. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/link_wrap.h"
#include "support/records.h"
#include "support/standalone.h"

static int calls_until_failure = -1;

static bool fails(int number)
{
    if (calls_until_failure < 0 || calls_until_failure-- > 0)
        return false;
    errno = number;
    return true;
}

/* With large file support, glibc renames some calls. */
#ifdef __GLIBC__
#define LARGE(name) name##64
#else
#define LARGE(name) name
#endif

#define MAY_FAIL(...) DEFINE_FAILING(__VA_ARGS__)
#define DEFINE_FAILING(type, name, number, result, parameters, arguments)                          \
    WRAP(type, name, UNWRAP parameters)                                                            \
    {                                                                                              \
        return fails(number) ? (result) : real_##name arguments;                                   \
    }
#define UNWRAP(...) __VA_ARGS__

MAY_FAIL(void *, malloc, ENOMEM, NULL, (size_t bytes), (bytes))
MAY_FAIL(void *, calloc, ENOMEM, NULL, (size_t count, size_t bytes), (count, bytes))
MAY_FAIL(void *, realloc, ENOMEM, NULL, (void *old, size_t bytes), (old, bytes))
MAY_FAIL(void *, LARGE(mmap), ENOMEM, MAP_FAILED,
         (void *at, size_t bytes, int protection, int flags, int fd, off_t offset),
         (at, bytes, protection, flags, fd, offset))
MAY_FAIL(int, LARGE(open), EMFILE, -1, (const char *path, int flags, mode_t mode),
         (path, flags, mode))
MAY_FAIL(int, LARGE(fstat), EIO, -1, (int fd, struct stat *status), (fd, status))
MAY_FAIL(ssize_t, LARGE(pread), EIO, -1, (int fd, void *to, size_t bytes, off_t at),
         (fd, to, bytes, at))
MAY_FAIL(ssize_t, LARGE(pwrite), ENOSPC, -1, (int fd, const void *from, size_t bytes, off_t at),
         (fd, from, bytes, at))
MAY_FAIL(int, LARGE(posix_fallocate), ENOSPC, ENOSPC, (int fd, off_t at, off_t bytes),
         (fd, at, bytes))
MAY_FAIL(int, LARGE(ftruncate), EIO, -1, (int fd, off_t bytes), (fd, bytes))
MAY_FAIL(int, fdatasync, EIO, -1, (int fd), (fd))
MAY_FAIL(int, fchmod, EPERM, -1, (int fd, mode_t mode), (fd, mode))
MAY_FAIL(int, getentropy, EIO, -1, (void *to, size_t bytes), (to, bytes))

static char directory[] = "/dev/shm/ratemap-failed-calls-XXXXXX";
static char path[64], snapshot_path[64];
static int errors;

static struct policies_text version(int count)
{
    char region[256];

    snprintf(region, sizeof region, "%s\nsnapshot = %s\ndenial_log = 8", path, snapshot_path);
    return every_algorithm(region, count, endless_period(), 1);
}

static void record_status(int status, const ratemap_error *error)
{
    REQUIRE(status == error->code && (status == RATEMAP_OK) == (error->message[0] == '\0'));
    REQUIRE(status !=
            RATEMAP_ERR_DAMAGED); /* this error would advise destroying a healthy region */
    errors += status < 0;
}

/* Checks each policy once, and counts the admissions. */
static void check_each(ratemap *map, int admitted[KEY_ALGORITHMS])
{
    FOR_ALGORITHMS (algorithm) {
        uint64_t key = 0;
        int status = ratemap_check(ratemap_policy_at(map, algorithm), &key, sizeof key, 1, NULL);

        REQUIRE(status != RATEMAP_DENIED);
        admitted[algorithm] += status == RATEMAP_OK;
    }
}

static ratemap *try_to_open(int count)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(version(count).text, &error);

    REQUIRE(!map == (error.code < 0));
    record_status(error.code, &error);
    return map;
}

/* The key's usage moves into the record, and adding the record table is a reconfiguration. */
static void override_each(ratemap *map)
{
    uint64_t key = 0;
    ratemap_error error;

    FOR_ALGORITHMS (algorithm) {
        struct limit_text limit = limit_for(algorithm, 20, endless_period());
        ratemap_record record = {sizeof record, RATEMAP_RECORD_OVERRIDE,
                                 .policy = ratemap_policy_at(map, algorithm),
                                 .key = {(const char *)&key, sizeof key}, .limit = limit.text};
        record_status(ratemap_record_set(map, &record, &error), &error);
    }
}

/* Creates a region, and changes it by an open, overrides and an apply, with checks in between. Then
 * it saves the region, and creates it again from the snapshot. */
static void run_life_cycle(int admitted[KEY_ALGORITHMS])
{
    ratemap *first = try_to_open(5), *second;
    ratemap_error error;

    if (!first)
        return;
    check_each(first, admitted);
    second = try_to_open(6);
    check_each(first, admitted);
    override_each(first);
    record_status(ratemap_apply_text(second, version(7).text, &error), &error);
    record_status(ratemap_verify(first, NULL, NULL, &error), &error);
    check_each(first, admitted);

    int saved = ratemap_save(first, NULL, &error);
    record_status(saved, &error);
    ratemap_close(second);
    ratemap_close(first);
    REQUIRE(saved < 0 || unlink(path) == 0);
    ratemap_close(try_to_open(7));
}

static int descriptors_in_use(void)
{
    int count = 0;

    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Returns false if the library made fewer calls than `call`. */
static bool survive_failure_of(int call)
{
    int admitted[KEY_ALGORITHMS] = {0}, descriptors = descriptors_in_use();

    calls_until_failure = call;
    run_life_cycle(admitted);

    bool has_failed = calls_until_failure < 0;
    calls_until_failure = -1;
    REQUIRE(descriptors_in_use() == descriptors);

    ratemap *map = must_open(version(8).text);
    FOR_ALGORITHMS (algorithm)
        REQUIRE(used_by(ratemap_policy_at(map, algorithm), 0) == admitted[algorithm]);
    must_verify(map);
    ratemap_close(map);
    REQUIRE(unlink(path) == 0 && (unlink(snapshot_path) == 0 || errno == ENOENT));
    return has_failed;
}

int main(void)
{
    int call = 0;

    REQUIRE(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/region", directory);
    snprintf(snapshot_path, sizeof snapshot_path, "%s/snapshot", directory);
    while (survive_failure_of(call))
        call++;
    printf("%d calls failed in turn, and gave %d errors\n", call, errors);
    REQUIRE(rmdir(directory) == 0 && errors > 100);
    return EXIT_SUCCESS;
}
