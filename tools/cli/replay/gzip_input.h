/* Reads a file, and decompresses it if it is gzipped. Decompression is a third of a replay's work,
 * so a second thread does it ahead of the reader.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

enum compression { COMPRESSION_UNKNOWN, COMPRESSION_NONE, COMPRESSION_GZIP };

struct input {
    int fd;
    enum compression compression;
    bool has_thread;
    pthread_t thread;
    int sockets[2]; /* the reader's end, then the thread's end */

    /* While the thread runs, it owns the fields below. It ends when a read returns 0. */
    bool is_in_member;
    const char *error; /* why reading stopped early, or NULL */
    z_stream stream;   /* next_in holds the unconsumed bytes, even for a plain file */
    unsigned char raw[64 * 1024];
};

void input_init(struct input *input, int fd);

/* Blocks only until some data is available. Returns 0 at end of file or on an error. */
size_t input_read(struct input *input, char *bytes, size_t capacity);

/* The offset in the file on disk, or 0 for a pipe. */
uint64_t input_position(const struct input *input);

/* Does not close the file descriptor. */
void input_close(struct input *input);
