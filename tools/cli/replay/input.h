/* The bytes of a file, unpacked if it is gzipped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

enum packing { PACKING_UNKNOWN, PACKING_NONE, PACKING_GZIP };

struct input {
    int fd;
    enum packing packing;
    bool is_in_member;
    const char *fault;   /* why reading stopped early; or NULL */
    uint64_t bytes_read; /* of the file as it is stored */
    z_stream stream;     /* its input is what has been read and not yet used, gzipped or not */
    unsigned char stored[64 * 1024];
};

void input_start(struct input *input, int fd);

/* Waits for no more than one byte. Returns 0 at the end, and after a fault. */
size_t input_read(struct input *input, char *bytes, size_t capacity);

/* Leaves the descriptor open. */
void input_end(struct input *input);
