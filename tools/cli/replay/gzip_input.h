/* The bytes of a file, unpacked if it is gzipped. That is a third of a replay's work, so a thread
 * does it ahead of the reader.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

enum packing { PACKING_UNKNOWN, PACKING_NONE, PACKING_GZIP };

struct input {
    int fd;
    enum packing packing;
    bool has_helper;
    pthread_t helper;
    int sockets[2]; /* the reader's, and the helper's */

    /* The rest is the helper's while there is one, which is until a read returns 0. */
    bool is_in_member;
    const char *fault; /* why reading stopped early; or NULL */
    z_stream stream;   /* its input is what has been read and not yet used, gzipped or not */
    unsigned char stored[64 * 1024];
};

void input_start(struct input *input, int fd);

/* Waits for no more than one byte. Returns 0 at the end, and after a fault. */
size_t input_read(struct input *input, char *bytes, size_t capacity);

/* In the file as it is stored; 0 in a pipe. */
uint64_t input_position(const struct input *input);

/* Leaves the descriptor open. */
void input_end(struct input *input);
