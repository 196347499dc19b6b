/* What the kernel says of the host's clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Learns this process's time namespace, and has its forked children learn theirs. */
bool host_clock_prepare(void);

/* clock_steady as it reads outside any time namespace, so that all containers agree. */
uint64_t host_clock(void);

enum trust { TRUST_UNKNOWN, TRUSTED, DISTRUSTED };

/* Whether the kernel keeps its own time by the CPU's counter. */
enum trust host_tsc_trust(void);

/* A short file of /proc or /sys, padded with NULs; empty where it is missing, as in a chroot. */
void host_read(const char *path, char *text, size_t capacity);
