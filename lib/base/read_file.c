#include "base/read_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

ssize_t read_file(const char *path, char *bytes, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    ssize_t got = 0;

    if (fd < 0)
        return -1;
    while (length < capacity && (got = read(fd, bytes + length, capacity - length)) > 0)
        length += (size_t)got;

    int read_errno = errno;
    close(fd);
    errno = read_errno;
    return got < 0 ? -1 : (ssize_t)length;
}

void host_read(const char *path, char *text, size_t capacity)
{
    memset(text, 0, capacity);
    if (read_file(path, text, capacity - 1) < 0)
        text[0] = '\0';
}
