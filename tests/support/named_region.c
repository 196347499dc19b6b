#include "support/named_region.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

struct text region_text(const char *path, const char *rest)
{
    struct text text;
    snprintf(text.text, sizeof text.text, "[ratemap]\nregion = %s\n%s", path, rest);
    return text;
}

int open_and_check(const char *text)
{
    ratemap_error error;
    ratemap *map = ratemap_open_text(text, &error);
    int status = map ? ratemap_check(ratemap_find(map, "p"), "key", 3, 1, NULL) : error.code;

    ratemap_close(map);
    return status;
}

int64_t open_and_check_racer(void *text, int index)
{
    (void)index;
    int status = open_and_check(text);
    return status < 0 ? RACER_FAILED : status == RATEMAP_OK;
}

const char *exhausted_region(void)
{
    const char *path = scratch_path("region");
    for (int i = 0; i < 3; i++)
        cr_assert_eq(open_and_check(region_text(path, POLICY).text), RATEMAP_OK);
    return path;
}

static uint64_t checksum_of(const char *path)
{
    static char bytes[65536];
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    ssize_t length = read(fd, bytes, sizeof bytes);

    close(fd);
    return length < 0 ? 0 : hash_checksum(bytes, (size_t)length);
}

void expect_refused(const char *path, const char *rest, int code, const char *message)
{
    uint64_t before = checksum_of(path);
    ratemap_error error;

    cr_expect_null(ratemap_open_text(region_text(path, rest).text, &error));
    cr_expect_eq(error.code, code, "%s", error.message);
    cr_expect(strstr(error.message, message), "got: %s\nnot: %s", error.message, message);
    cr_expect_eq(checksum_of(path), before, "%s was changed", path);
}

uint64_t allocated_bytes(const char *path)
{
    struct stat status;

    cr_assert_eq(stat(path, &status), 0);
    return (uint64_t)status.st_blocks * 512;
}

void overwrite(const char *path, size_t offset, const void *bytes, size_t length)
{
    int fd = open(path, O_WRONLY);
    cr_assert_eq(pwrite(fd, bytes, length, (off_t)offset), (ssize_t)length);
    close(fd);
}

int destroy(const char *path)
{
    struct text text = region_text(path, "[policy other]\nlimit = 1/s");
    return ratemap_destroy(write_text("destroy.ini", text.text), NULL);
}

int files_in_scratch(void)
{
    DIR *directory = opendir(scratch_path(""));
    int count = -2;

    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}
