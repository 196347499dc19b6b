/* A progress line on standard error, shown only if that is a terminal. */
#pragma once

#include <stdint.h>

/* Lines between updates: frequent enough to look smooth, and rare enough to cost nothing. */
#define PROGRESS_EVERY 65536

/* `total` is 0 if it is not known. */
void progress_show(const char *stage, uint64_t lines, uint64_t done, uint64_t total);

/* Call this before printing anything else. */
void progress_clear(void);
