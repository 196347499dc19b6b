/* Helpers for the libFuzzer targets. Each target checks invariants as well as crashes. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Traps, because assert can be compiled out. libFuzzer saves the input on the signal. */
#define REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())

/* Returns a NUL-terminated copy that the caller frees. */
static inline char *text_copy(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);

    REQUIRE(text);
    return memcpy(text, data, size);
}

/* True if the text has no C0, DEL or C1 control character. */
static inline int is_printable(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || byte == 0x7f ||
            (byte == 0xc2 && i + 1 < length && ((unsigned char)text[i + 1] & 0xe0) == 0x80))
            return 0;
    }
    return 1;
}

struct scratch_file {
    int fd;
    char path[32];
};

/* Reuses one file, and replaces its contents. */
static inline struct scratch_file scratch_file_with(const void *data, size_t size)
{
    static struct scratch_file file = {-1, ""};

    if (file.fd < 0) {
        file.fd = memfd_create("fuzz", 0);
        snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    }
    REQUIRE(ftruncate(file.fd, 0) == 0 && pwrite(file.fd, data, size, 0) == (ssize_t)size);
    return file;
}

static inline int rewound(struct scratch_file file)
{
    REQUIRE(lseek(file.fd, 0, SEEK_SET) == 0);
    return file.fd;
}
