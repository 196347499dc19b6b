/* One line on standard error that says how far the work is, if that is a terminal. */
#pragma once

#include <stdint.h>

/* Often enough for the eye, and too seldom to cost anything. */
#define PROGRESS_EVERY 65536

/* `total` is 0 if it is not known. */
void progress_show(const char *doing, uint64_t lines, uint64_t done, uint64_t total);

/* Before anything else is written. */
void progress_clear(void);
