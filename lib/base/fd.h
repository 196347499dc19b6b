/* Keeps the library's file descriptors away from the standard streams. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* If a daemon has closed its standard streams, a new descriptor could replace one and receive stray
 * output. Takes ownership of `fd`, and returns -1 for -1. */
static inline int above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}
