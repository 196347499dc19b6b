/* The host's boot-time clock, corrected for time namespaces, and the kernel's clock source. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads this process's time namespace offset, and makes forked children update theirs. */
bool host_clock_prepare(void);

/* Returns clock_steady as read outside any time namespace, so that all containers agree. */
uint64_t host_clock(void);

enum trust { TRUST_UNKNOWN, TRUSTED, DISTRUSTED };

/* Whether the kernel's clock source is the TSC. */
enum trust host_tsc_trust(void);
