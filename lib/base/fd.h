/* File descriptors that the library keeps. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* In a daemon that has closed its standard streams, a new descriptor would take the place of one,
 * and get its stray prints. Takes over `fd`, and passes -1 through. */
static inline int above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}
