/* Reads files without stdio.
 *
 * The library opens no stdio stream, because a child inherits those of other threads. The child's
 * exit() would flush them, and with musl it would wait for ever for one that was locked. */
#pragma once

#include <sys/types.h>

/* Reads up to `capacity` bytes. Returns their number, or -1 with errno set. */
ssize_t read_file(const char *path, char *bytes, size_t capacity);

/* Reads a short file in /proc or /sys, padded with NULs. The text is empty if that fails. */
void host_read(const char *path, char *text, size_t capacity);
