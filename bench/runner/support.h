/* Allocation and exit codes for the benchmark's programs. These functions exit on failure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The machine cannot run this case. The driver reports it as skipped, with the message. */
#define EXIT_SKIPPED 77
#define EXIT_USAGE   2

uint64_t parse_count(const char *name, const char *text);

/* These return zeroed memory. Shared memory is shared with forked children. */
void *allocate(size_t count, size_t size);
void *allocate_shared(size_t bytes);
void *allocate_shared_huge(size_t bytes); /* on huge pages, where the system gives them */

/* Skips the case if it could trigger the OOM killer. */
void require_memory(uint64_t bytes);
