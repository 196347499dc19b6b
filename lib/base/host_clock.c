#include "base/host_clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/read_file.h"

/* The difference between two clocks that are read in turn varies by up to this much. */
#define GAP_NOISE_NS (10 * NS_PER_US)

static _Atomic uint64_t namespace_shift_ns;
static _Atomic uint64_t known_gap_ns;

/* /proc shows the offsets for a process's children. They are also its own, unless it has called
 * unshare. */
static bool shares_time_with_children(void)
{
    struct stat own, theirs;

    return stat("/proc/self/ns/time", &own) != 0 ||
           stat("/proc/self/ns/time_for_children", &theirs) != 0 || own.st_ino == theirs.st_ino;
}

static uint64_t gap_to_wall(void)
{
    return clock_wall() - clock_steady(0);
}

static void learn_namespace(void)
{
    char offsets[128];

    host_read("/proc/self/timens_offsets", offsets, sizeof offsets);
    char *field = strstr(offsets, "boottime");
    if (field && shares_time_with_children()) {
        uint64_t seconds = (uint64_t)strtoll(field + strlen("boottime"), &field, 10);
        namespace_shift_ns = seconds * NS_PER_SECOND + strtoull(field, NULL, 10);
    }
    known_gap_ns = gap_to_wall();
}

/* A time namespace does not shift the wall clock. So a child can usually tell, without a system
 * call, that it is in its parent's namespace. */
static void after_fork_in_child(void)
{
    int old_errno = errno;

    if (gap_to_wall() - known_gap_ns + GAP_NOISE_NS > 2 * GAP_NOISE_NS)
        learn_namespace();
    errno = old_errno;
}

/* Racing callers may each register the hook, which is harmless. pthread_once is avoided because,
 * with musl, a child that is forked during it waits for ever. */
bool host_clock_prepare(void)
{
    static atomic_bool has_hook;

    if (!has_hook && pthread_atfork(NULL, NULL, after_fork_in_child) == 0)
        has_hook = true;
    learn_namespace();
    return has_hook;
}

uint64_t host_clock(void)
{
    return clock_steady(0) - atomic_load_explicit(&namespace_shift_ns, memory_order_relaxed);
}

enum trust host_tsc_trust(void)
{
    char source[32];

    if (!CPU_COUNTS_CYCLES)
        return DISTRUSTED;
    host_read("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
              sizeof source);
    if (source[0] == '\0')
        return TRUST_UNKNOWN;
    return strcmp(source, "tsc\n") == 0 ? TRUSTED : DISTRUSTED;
}
